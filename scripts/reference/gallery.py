"""docs/gallery.md: every env, as its class describes itself."""

import itertools
import json

import gymnasium as gym
from layout import DOCS, ROOT, link, one_line, options_table, paragraphs, parsed, table

from sketchenv.core.levels import LevelOptions
from sketchenv.envs import SUITES
from sketchenv.envs.sketchpad.question import QuestionEnv

SUITE_PAGES = {
    "easel": "Copy a picture with a brush. [Painting](painting.md) has the details.",
    "easel-semantic": "Draw with a pen. [Outlines, handwriting and mazes](semantic.md) has the details.",
    "visuothink": "Plan on a grid. [Navigation and tiling](grids.md) has the details.",
    "sketchpad": "Answer a question, and sketch to think. [Sketchpad questions](sketchpad.md) has the details.",
    "pencil": "Answer in ink. [Tracing and annotation](pencil.md) has the details.",
}
INTRODUCTION = """# Every env

This page lists the envs by *suite*, a group that is evaluated together. [Using the envs](envs.md) explains `reset` and
`step`. These words recur:

- A *level* is a grade of difficulty. The default one is in bold.
- The *budget* is the most steps that an episode may take.
- The *score* says how well the task is done, from 0 to 1. By default, a step's reward is the change in the score.
- A *tool* is an action in the form that a language model calls it. A *stroke* is [one curve](stroke.md).
- A *term* is a number that a [reward](rewards.md#terms) can weigh.
- *Reset options* are the keys of `reset(options=...)` with which you pass a task of your own.
- The *expert* is the env's own solver. A *control* plays without the skill, to show what a score is worth. The one
  named `shortcut` is the strongest that we found. An *exploit* tries to farm a reward, for
  [`sketchenv audit`](rewards.md#auditing-a-reward).

Scores are means over a level's test tasks, from `python benchmarks/levels.py`. Where an agent guesses, luck often moves
its score by 0.05. An animation shows the expert on a test task. For a question, which the expert answers at once, it
shows a task of each level."""


def page():
    scores = json.loads((ROOT / "benchmarks" / "levels.json").read_text())
    yield INTRODUCTION
    yield table(["Suite", "Envs"], [(f"`{suite}`", ", ".join(map(link, ids))) for suite, ids in SUITES.items()])
    yield "## Options of every env"
    yield "An env of your own has all but `level` and `size`. A client of [a server](serve.md) can set a *served* one."
    yield options_table(LevelOptions)
    for suite, ids in SUITES.items():
        yield f"## The suite `{suite}`"
        yield SUITE_PAGES[suite]
        for env_id in ids:
            yield from _section(gym.make(env_id).unwrapped, scores[env_id])


def _section(env, scores):
    env_id, animation = env.spec.id, f"images/envs/{env.spec.id}.gif"
    assert (DOCS / animation).exists(), f"run scripts/animations.py, for {animation}"
    yield f"### {env_id}"
    yield f"![An animation of {env_id}]({animation})"
    yield from _description(type(env))
    yield table(["At the default level", ""], _spaces(env))
    yield _levels_table(env, scores)
    yield options_table(env.Options, env.spec.kwargs, beyond=LevelOptions)
    yield table(["Tool", "Does"], _tools(env))
    yield table(["Baseline", "Kind", "How it plays"], _baselines(env))


def _description(env_class):
    """The class's own words, and the list of rules that it has or inherits."""
    own = paragraphs(parsed(env_class.__doc__))
    inherited = (each for base in env_class.__mro__ if base.__doc__ for each in paragraphs(parsed(base.__doc__)))
    rules = next(each for each in inherited if each.startswith("- Action: "))
    return [*(each for each in own if each != rules), rules]


def _spaces(env):
    boxes = [f"`{key}`: {box.dtype} {box.shape}" for key, box in env.observation_space.items()]
    yield "Observation space", "; ".join(boxes)
    yield "Action space", f"`{env.action_space}`"
    yield "Terms", ", ".join(f"`{name}`" for name in env.term_names)


def _levels_table(env, scores):
    """Neighbouring levels share a row if they have the same description, test tasks and scores."""

    def shared_cells(level):
        measured = scores[str(level)]
        means = [f"{mean:.2f}" for mean in measured["scores"].values()]
        return env.describe_level(level), measured["tasks"], means

    rows = []
    for (description, tasks, means), alike in itertools.groupby(env.levels, shared_cells):
        levels = list(alike)
        envs = [gym.make(env.spec.id, level=level).unwrapped for level in (levels[0], levels[-1])]
        name = f"**{_span(levels)}**" if env.level in levels else _span(levels)
        sides, budgets = _span([each.shape[0] for each in envs]), _span([each.budget for each in envs])
        rows.append([name, description, sides, budgets, tasks, *means])
    players = (f"`{name}`" for name in scores[str(env.level)]["scores"])
    return table(["Level", "Task", "Side in px", "Budget", "Test tasks", *players], rows)


def _span(values):
    least, most = min(values), max(values)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _tools(env):
    marked = dict.fromkeys(env.tools, "")
    if isinstance(env, QuestionEnv):
        drawing = gym.make(env.spec.id, pad="tools").unwrapped.tools
        marked = {tool: "" if tool in drawing else ', with `pad="code"`' for tool in env.tools}
        marked |= {tool: ', with `pad="tools"`' for tool in drawing if tool not in marked}
    for tool, condition in marked.items():
        arguments = ", ".join(argument.name for argument in tool.arguments)
        first_sentence = one_line(tool.description).partition(". ")[0].removesuffix(".")
        yield f"`{tool.name}({arguments})`{condition}", f"{first_sentence}."


def _baselines(env):
    for name, player in env.baselines.exploits.items():
        yield f"`{name}`", "Control" if name in env.baselines.controls else "Exploit", player.__doc__
