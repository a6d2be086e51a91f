"""Who is in a report. An entry is one way of playing, such as a model with its options, over all of its runs.

The references are the entries that the report plays itself: the expert and the controls.
"""

import dataclasses
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sketchenv.agents.scripted import has_teacher
from sketchenv.chat.options import ChatOptions
from sketchenv.core.ids import current_id
from sketchenv.core.tasks import digest_of
from sketchenv.envs import SUITES
from sketchenv.evaluation.results import EpisodeResult, figures_by_task, summarise
from sketchenv.evaluation.statistics import Scale
from sketchenv.records.episode import Episode
from sketchenv.runs.settings import HUMAN, RunSettings
from sketchenv.runs.suites import class_of, env_options, suite_of
from sketchenv.util.text import counted

SKETCH_TAGS = {"given": "sketch given", "uninked": "ink hidden", "blank": "sketches hidden", "none": "no sketches"}
TEACHER_TAG = "teacher: follows the labels"
PROMPT_OPTIONS = ("system_prompt", "instruction", "turn_prompt", "explain_score")
OF_THE_PLAYER = {"agent", "agent_options", "method", "fingerprint", "chat", "protocol", "model", "seed", "name"}


@dataclass
class Played:
    """One planned episode, with what the report has worked out about it."""

    result: EpisodeResult
    task: str = ""  # its identity, once it has a record
    curve: np.ndarray | None = None  # its score at equal shares of the budget, once it is finished
    tile: dict[str, Any] = field(default_factory=dict)  # what the page needs to list and open it


@dataclass
class EnvPart:
    """One entry's episodes of one env, under one set of options."""

    env_id: str
    options: dict[str, Any]
    setting: str  # those options in words, as they would be the same for a whole suite
    episodes: list[Played] = field(default_factory=list)
    anchors: Scale | None = None  # the shortcut's and the expert's scores on the whole test split
    why_unscaled: str = ""
    protocol: str = ""  # of its run

    @property
    def name(self) -> str:
        """Its env, with any `setting`."""
        return f"{self.env_id}, {self.setting}" if self.setting else self.env_id

    @property
    def scale(self) -> Scale | None:
        """Its `anchors`, unless its scores cannot be scaled by them."""
        return self.anchors if self.tasks and not self.why_unscaled else None

    @property
    def finished(self) -> list[Played]:
        """The episodes that were played to their end."""
        return [played for played in self.episodes if played.result.figures]

    @property
    def is_complete(self) -> bool:
        """Whether all of its episodes are finished."""
        return len(self.finished) == len(self.episodes)

    @functools.cached_property
    def tasks(self) -> frozenset[str]:
        """The tasks that have a finished episode. Two complete parts can be compared if these are equal."""
        return frozenset(played.task for played in self.finished)

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """Its means and counts, as in `summary.json`."""
        return summarise([played.result for played in self.episodes])

    @property
    def suite(self) -> str:
        """Its protocol, or else its env's suite, or "other"."""
        return self.protocol or suite_of(self.env_id) or "other"

    @property
    def has_teacher(self) -> bool:
        """Whether the expert follows the labels of its tasks."""
        env_class = class_of(current_id(self.env_id.rpartition(":")[2]))  # a run must not choose what is imported
        return env_class is not None and has_teacher(env_class, self.options)

    @property
    def repeats(self) -> int:
        """How many episodes it has of each task."""
        return 1 + max(played.result.key.repeat for played in self.episodes)

    @functools.cached_property
    def scores(self) -> dict[str, float]:
        """Each task's score as an entry is ranked on it: a forbidden solver earns nothing."""
        return task_means(self.finished, "unaided")

    def by_task(self, figure: str) -> dict[str, float]:
        """A `figure` of each task that has it, as `summary` averages it."""
        return {task: figures[figure] for task, figures in self._figures.items() if figure in figures}

    @functools.cached_property
    def _figures(self) -> dict[str, dict[str, float]]:
        found = figures_by_task([played.result for played in self.finished])
        return {played.task: found[played.result.key[:2]] for played in self.finished}


def task_means(episodes: Iterable[Played], figure: str) -> dict[str, float]:
    """Each task's mean of a `figure` over its finished `episodes`. An env that lacks the figure gives its score."""
    repeats = defaultdict(list)
    for played in episodes:
        repeats[played.task].append(played.result.figures.get(figure, played.result.figures["score"]))
    return {task: float(np.mean(values)) for task, values in repeats.items()}


@dataclass
class ReportedRun:
    """One run's folder, with a part for each of its envs."""

    path: Path
    settings: RunSettings
    parts: list[EnvPart]


@dataclass(eq=False)
class Entry:
    """One row of a report: a way of playing, over all of its runs."""

    name: str
    runs: list[ReportedRun] = field(default_factory=list)  # none for a reference: the expert or a control
    is_teacher: bool = False  # for the expert as a reference, on tasks whose labels it follows

    @property
    def is_reference(self) -> bool:
        """Whether it is the expert or a control, which the report plays itself."""
        return not self.runs

    @property
    def agent(self) -> str:
        """Who played, as `--agent` names it."""
        return self.runs[0].settings.agent if self.runs else self.name

    @property
    def parts(self) -> list[EnvPart]:
        """The parts of all its runs."""
        return [part for run in self.runs for part in run.parts]

    @property
    def tags(self) -> list[str]:
        """What sets its way of playing apart, and any help that it had."""
        if self.is_teacher:
            return ["reference", "privileged", TEACHER_TAG]
        if self.is_reference:
            return ["reference", "privileged"] if self.name == "expert" else ["control"]
        settings = self.runs[0].settings
        has_previewed = any(played.result.looked_ahead for part in self.parts for played in part.episodes)
        tags = [
            "human baseline" if settings.agent.partition(":")[0] == HUMAN else "",
            {"search": "search: looks ahead", "interleaved": ""}.get(settings.method, settings.method),
            "" if settings.method == "executor" else SKETCH_TAGS.get(settings.chat.get("sketches", "")),
            "blank pictures" if settings.chat.get("blind") else "",
            f"{settings.chat['few_shot']}-shot" if settings.chat.get("few_shot") else "",
            *self.turn_tags,
            "pilot" if settings.is_pilot else "",
            "own prompt" if any(map(settings.chat.get, PROMPT_OPTIONS)) else "",
            "told its score" if settings.chat.get("show_score") else "",
            "privileged" if settings.privileged or has_previewed else "",
            TEACHER_TAG if settings.agent == "expert" and any(part.has_teacher for part in self.parts) else "",
            "previews: looks ahead" if has_previewed else "",
            "trained on test tasks" if any(run.settings.trained_on for run in self.runs) else "",
        ]
        return [tag for tag in tags if tag]

    @property
    def turn_tags(self) -> list[str]:
        """The tags of those chat options that say what a turn may hold, and how many there may be.

        A protocol's name stands for all of its own.
        """
        if self.runs and self.runs[0].settings.protocol:
            return [self.runs[0].settings.protocol]
        given = self.runs[0].settings.chat if self.runs else {}
        chat = ChatOptions.read({name: given.get(name) for name in ("calls", "zoom", "turns")})
        tags = [
            f"{counted(chat.calls, 'move')} a turn" if chat.calls else "",
            {True: "zoom", False: "no zoom", None: ""}[chat.zoom],
            f"at most {counted(chat.turns, 'turn')}" if chat.turns else "",
        ]
        return [tag for tag in tags if tag]

    @property
    def label(self) -> str:
        """The name with its tags, as plain text."""
        return f"{self.name} ({', '.join(self.tags)})" if self.tags else self.name


def identity(episode: Episode) -> str:
    """A name for an episode's task. It is equal for two only if they had the same rules and the same content."""
    header = episode.header
    return digest_of(episode.problem(), [header.env_id, header.task, header.options])[:16]


def empty_parts(settings: RunSettings) -> dict[str, EnvPart]:
    """A part with no episodes yet for each env of a run, by its id."""
    parts = {}
    for env_id in settings.tasks:
        given = env_options(settings.options, {}, settings.unused_options.get(env_id, ()))
        suite = settings.protocol or ("hard" if env_id in settings.suite_options else "")
        setting = ", ".join(filter(None, [suite, "pilot" if settings.is_pilot else "", in_words(given)]))
        parts[env_id] = EnvPart(env_id, settings.options_of(env_id), setting, protocol=settings.protocol)
    return parts


def envs_played(entries: Sequence[Entry]) -> list[str]:
    """The ids that the `entries` played, in the registry's order, with a user's own last."""
    order = {env_id: place for place, env_id in enumerate(itertools.chain(*SUITES.values()))}
    played = dict.fromkeys(part.env_id for entry in entries for part in entry.parts)
    return sorted(played, key=lambda env_id: order.get(current_id(env_id), len(order)))


def in_words(options: dict[str, Any]) -> str:
    """`options` as text, such as "level=2, size=64"."""
    return ", ".join(f"{name}={value}" for name, value in sorted(options.items()))


def merge_runs(runs: Sequence[ReportedRun]) -> list[Entry]:
    """The entries of these `runs`. Runs of one player make one entry, unless they have tasks in common."""
    entries: list[Entry] = []
    for run in runs:
        if entry := next((entry for entry in entries if _can_join(run, entry)), None):
            entry.runs.append(run)
        else:
            entries.append(Entry("", [run]))
    _name_each(entries)
    return entries


def _can_join(run: ReportedRun, entry: Entry) -> bool:
    ours, theirs = (each.settings.model_dump(include=OF_THE_PLAYER) for each in (run, entry.runs[0]))
    return ours == theirs and not any(
        (new.env_id, new.options) == (old.env_id, old.options) or new.tasks & old.tasks
        for new, old in itertools.product(run.parts, entry.parts)
    )


def _name_each(entries: list[Entry]) -> None:
    """By the name that a study gave, or else its agent if it has several runs, or else its folder."""
    folders = _short_names([entry.runs[0].path for entry in entries])
    names = [
        entry.runs[0].settings.name or (entry.agent if len(entry.runs) > 1 else folder)
        for entry, folder in zip(entries, folders, strict=True)
    ]
    uses = Counter(names)
    for entry, name, folder in zip(entries, names, folders, strict=True):
        entry.name = name if uses[name] == 1 else f"{name}, in {folder}"


def _short_names(paths: list[Path]) -> list[str]:
    """The shortest endings that tell the folders apart."""
    for depth in itertools.count(1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return names


def strongest_control(means: Mapping[str, float]) -> str | None:
    """The name of the control that scores most, from the references' mean scores, or None if there is no control."""
    passed_over = ("expert", "random") if "shortcut" in means else ("expert",)  # `random` could only win by luck
    controls = [name for name in means if name not in passed_over]
    return max(controls, key=lambda name: (means[name], name == "shortcut"), default=None)


class References:
    """The episodes of the expert and the controls, by task."""

    def __init__(self) -> None:
        self.played: dict[str, dict[str, Played]] = defaultdict(dict)  # by task, then by name
        self._entries: dict[tuple[str, bool], Entry] = {}
        self._parts: dict[frozenset[str], dict[str, EnvPart]] = {}

    def entry(self, name: str, parts: Iterable[EnvPart] = ()) -> Entry:
        """The entry that stands for the reference of this `name`, beside these `parts`."""
        is_teacher = name == "expert" and any(part.has_teacher for part in parts)
        return self._entries.setdefault((name, is_teacher), Entry(name, is_teacher=is_teacher))

    def beside(self, part: EnvPart) -> dict[str, EnvPart]:
        """The references that played all of a `part`'s finished tasks, by name, each as a part of just those tasks."""
        if part.tasks not in self._parts:
            on_each = [self.played[task] for task in sorted(part.tasks)]
            names = [name for name in (on_each[0] if on_each else ()) if all(name in found for found in on_each)]
            self._parts[part.tasks] = {
                name: dataclasses.replace(part, episodes=[found[name] for found in on_each]) for name in names
            }
        return self._parts[part.tasks]

    def shortcut(self, part: EnvPart) -> str | None:
        """The name of the control that a `part` is tested against, or None if none played its tasks."""
        beside = self.beside(part)
        return strongest_control({name: float(np.mean(list(own.scores.values()))) for name, own in beside.items()})
