"""The episode record: JSON lines, a header and then one line a step. docs/episodes.md has the format."""

import base64
import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, cast

import gymnasium as gym
import numpy as np
from pydantic import AfterValidator, BaseModel, ValidationError

from sketchenv.canvas.images import decode_png, png_base64
from sketchenv.core.env import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.judge import Verdict
from sketchenv.core.levels import LevelledEnv
from sketchenv.core.rewards import inert_options
from sketchenv.core.standing import Standing
from sketchenv.core.tasks import NO_TASK, pictures_of
from sketchenv.records.replaying import EpisodeError, repeating
from sketchenv.tools import ToolCall
from sketchenv.util.files import replace_file
from sketchenv.version import __version__

FORMAT_VERSION = 1
INTERRUPTIONS = ("context", "declined")  # the model could not be asked: its context overflowed, or it declined
# By the task's rules, its budget, the conversation's limit, or the agent's wish.
ENDINGS = ("done", "budget", "turns", "stopped", *INTERRUPTIONS)


def _has_score(metrics: dict[str, float]) -> dict[str, float]:
    if "score" not in metrics:
        raise ValueError("there is no score")
    return metrics


def _is_call(fields: dict[str, Any]) -> dict[str, Any]:
    if unknown := set(fields) - {"tool", "arguments", "error", "stop"}:
        raise ValueError(f"a call has no {min(unknown)}")
    return fields


Metrics = Annotated[dict[str, float], AfterValidator(_has_score)]


class Header(BaseModel):
    """The first line of an episode file.

    Attributes:
        format: Marks the file as an episode.
        version: The format's version.
        written_by: The release that wrote it.
        env_id: The env's Gymnasium id.
        options: The env's options that change its rules.
        task: The task's number, or None for a problem that was passed to `reset`.
        level: The episode's level. It is None for an env without levels, and in records of release 0.1.
        problem: The task itself, so that a record needs no other file.
        metrics: The score and its terms before the first step.
        agent: Who played.
    """

    format: Literal["sketchenv-episode"] = "sketchenv-episode"
    version: int = FORMAT_VERSION
    written_by: str
    env_id: str
    options: dict[str, Any]
    task: int | None
    level: int | None = None
    problem: dict[str, Any]
    metrics: Metrics
    agent: str = ""


class Step(BaseModel):
    """One step of an episode. If one reply made several, the first of them has what is known of that reply.

    Attributes:
        action: An array action as a list or an int, or the fields of a `ToolCall`.
        reward: What the step paid.
        metrics: The score and its terms after the step.
        invalid: Whether the move was refused.
        feedback: What the agent was told.
        terminated: Whether the episode ended here.
        ending: How it ended, where the record alone would not tell.
        reply: The model's words.
        reasoning: What its provider returned apart from those.
        truncated: Whether the reply reached its token limit.
        input_tokens: The tokens of the request.
        output_tokens: The tokens of the reply.
        seconds: How long the agent took.
        evidence: What its code printed and drew.
        search: The tree of rollouts behind the move.
        previewed: Whether the agent called `preview` before it moved.
        first_try: An answer that was not understood, and so was asked for again at no cost. Its tokens, seconds and
            search are counted as this step's.
        goes_on: Whether the next step belongs to the same turn.
        picture: The reply's last picture, as a PNG in base64.
        view: The box of the reply's zoom.
        told: What the agent was told of the whole turn, if that is not its one step's `feedback`.
        looks: The turns just before this one that took no step, since they only zoomed. Their tokens and seconds are
            counted as this step's.
    """

    action: Annotated[dict[str, Any], AfterValidator(_is_call)] | int | list[float]
    reward: float
    metrics: Metrics
    invalid: bool = False
    feedback: str = ""
    terminated: bool = False
    ending: str = ""
    reply: str = ""
    reasoning: str = ""
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    evidence: dict[str, Any] = {}
    search: dict[str, Any] = {}
    previewed: bool = False
    first_try: "Step | None" = None
    goes_on: bool = False
    picture: str = ""
    view: tuple[int, ...] = ()
    told: str = ""
    looks: tuple["Step", ...] = ()

    @classmethod
    def of(cls, header: Header, action: Any, reward: float, terminated: bool, info: dict[str, Any]) -> "Step":
        """The record of an action and of what `step` returned for it."""
        return cls(**step_fields(header, action, reward, terminated, info))

    def follow(self, first_try: "Step | None", looks: Sequence["Step"] = ()) -> None:
        """Keep the replies before this step that took none, and take over what was spent on them."""
        for earlier in [*looks, *filter(None, [first_try])]:
            self.input_tokens += earlier.input_tokens
            self.output_tokens += earlier.output_tokens
            self.seconds = round(self.seconds + earlier.seconds, 4)
        unspent = {"input_tokens": 0, "output_tokens": 0, "seconds": 0}
        self.looks = tuple(look.model_copy(update=unspent) for look in looks)
        if first_try:
            self.search = self.search or first_try.search
            self.first_try = first_try.model_copy(update={**unspent, "search": {}})

    def replay(self, env: SketchEnv) -> float:
        """Take this step again, and return the reward that `env` pays for it."""
        with Turn(self, [self]).repeated_in(env):
            reward = env.step(self.playable())[1]
        self.check(env)
        return reward

    def check(self, env: SketchEnv) -> None:
        """Raise unless an env that has just replayed this step has the recorded score."""
        score, recorded = env.metrics["score"], self.metrics["score"]
        if abs(score - recorded) > 1e-6:
            raise EpisodeError(f"step {env.steps} replays to {score}, not the recorded {recorded}")

    def playable(self) -> Any:
        """The action, as `step` takes it."""
        return ToolCall(**self.action) if isinstance(self.action, dict) else self.action


class Turn(NamedTuple):
    """One reply, and the steps that it took.

    Attributes:
        reply: The record that has its words: the first of its steps, or one of the next step's `looks`.
        steps: Its steps. The last turn that a conversation allows may end with one that only ends the episode.
    """

    reply: Step
    steps: Sequence[Step]

    @property
    def own_steps(self) -> Sequence[Step]:
        """The steps that the reply asked for."""
        return self.steps[:-1] if self.steps and self.steps[-1].ending == "turns" else self.steps

    @property
    def told(self) -> str:
        """What the agent was told of this turn."""
        return self.reply.told or self.reply.feedback

    def repeated_in(self, env: SketchEnv) -> contextlib.AbstractContextManager[None]:
        """Within the block, this record answers for the env's judge and code runner."""
        last = self.steps[-1] if self.steps else self.reply
        verdict = Verdict(last.metrics["score"], last.feedback, last.invalid)
        return repeating(env, verdict, [step.evidence for step in self.steps])


class Episode(BaseModel):
    """The record of an episode, from which it can be replayed without a model, a judge or the task's generator.

    Attributes:
        header: The env, its options and the problem.
        steps: What was played, in order.
    """

    header: Header
    steps: list[Step] = []

    @classmethod
    def begin(cls, env: SketchEnv, agent: str = "") -> "Episode":
        """An empty record for an env that has just been reset."""
        return cls(header=packed(unpacked_header(env, agent)))

    def add(self, action: Any, reward: float, terminated: bool, info: dict[str, Any]) -> Step:
        """Record a step from what it returned."""
        self.steps.append(Step.of(self.header, action, reward, terminated, info))
        return self.steps[-1]

    def note_ending(self, env: SketchEnv) -> None:
        """Tell a move that ends the task on the last step from a spent budget. `env` has just taken that step."""
        if env.standing.finished and self.ending == "budget":
            self.steps[-1].ending = "done"

    @property
    def finished(self) -> bool:
        """Whether the last step ended the episode."""
        return bool(self.steps) and self.steps[-1].terminated

    @property
    def ending(self) -> str:
        """How the episode ended: "done", "budget", "turns", "stopped", "context" or "declined".

        It is "" while it is unfinished.
        """
        return ending_of(self.header, self.steps[-1], len(self.steps)) if self.finished else ""

    @property
    def own_steps(self) -> list[Step]:
        """The steps that the agent took: all but one that only closes an episode which it could not go on with."""
        return self.steps[:-1] if self.ending in (*INTERRUPTIONS, "turns") else self.steps

    @property
    def turns(self) -> list[Turn]:
        """Each reply of the agent, with its steps. Where it makes one move at a time, each step is a turn."""
        turns: list[Turn] = []
        first = 0
        for index, step in enumerate(self.steps):
            turns += [Turn(look, ()) for look in step.looks]
            if not step.goes_on:
                turns.append(Turn(self.steps[first], self.steps[first : index + 1]))
                first = index + 1
        return turns[:-1] if self.ending in INTERRUPTIONS else turns

    @property
    def latest_steps(self) -> list[Step]:
        """The last step, and any before it that belong to the same turn."""
        first = len(self.steps) - 1
        while first > 0 and self.steps[first - 1].goes_on:
            first -= 1
        return self.steps[first:]

    @property
    def metrics(self) -> dict[str, float]:
        """The latest score and its terms."""
        return self.steps[-1].metrics if self.steps else self.header.metrics

    def save(self, path: Path | str) -> None:
        """Write the record to `path`, as JSON lines. A failed write leaves any old file as it was."""
        replace_file(path, map(to_line, [self.header, *self.steps]))

    @classmethod
    def load(cls, path: Path | str) -> "Episode":
        """Read the record at `path`, or raise `EpisodeError`. A last turn that a kill cut short is left out."""
        return cls.parse(Path(path).read_bytes(), str(path))

    @classmethod
    def parse(cls, data: bytes, path: str) -> "Episode":
        """Like `load`, from a file's bytes. `path` names it in errors."""
        lines = data.split(b"\n")
        entries: list[Any] = []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    entries.append(Step(**json.loads(line)) if entries else _read_header(json.loads(line)))
            except (ValueError, TypeError, RecursionError) as error:
                if number < len(lines) or not entries:
                    raise EpisodeError(f"{path}, line {number}: {_explain(error)}") from error
        if not entries:
            raise EpisodeError(f"{path} is empty")
        while len(entries) > 1 and entries[-1].goes_on:
            entries.pop()
        return cls(header=entries[0], steps=entries[1:])

    def problem(self) -> dict[str, Any]:
        """The task's content, with its pictures as uint8 arrays. `reset(options=...)` takes it."""
        return {name: _unpack(value) for name, value in self.header.problem.items()}

    def reset_to_task(self, env: SketchEnv, task: int) -> bool:
        """Start this record's problem in `env`, as that `task`. Says False instead if the task is now another one."""
        recorded = self.problem()
        if not _is_task(recorded, env, env.task_source.checked(task)):
            return False
        env.reset(options=recorded)
        env.standing = Standing.at_start(task, env.level_of(task), env.budget_of(task))
        return True

    def make_env(self, **overrides: Any) -> SketchEnv:
        """A new env at this episode's start. `overrides` replace or add to the recorded options."""
        env_id = current_id(self.header.env_id)
        check_registered(env_id)
        options = inert_options(self.header.options) | overrides
        try:
            env = cast(SketchEnv, gym.make(env_id, **options).unwrapped)
            if env_id != self.header.env_id:
                env.revert_rules()
            level = {} if self.header.level is None else {"level": self.header.level}
            env.reset(options=self.problem() | level)
        except (TypeError, ValueError, OSError) as error:
            raise EpisodeError(f"the options or the problem in line 1 cannot be used: {error}") from error
        return env

    def replay(self, **overrides: Any) -> Iterator[SketchEnv]:
        """Play the episode again, and yield the same env at the start and after each step.

        `overrides` replace or add to the recorded options. Raises `EpisodeError` if a step does not give its recorded
        score.
        """
        with self.make_env(**overrides) as env:
            yield env
            for step in self.steps:
                step.replay(env)
                yield env

    def frames(self) -> Iterator[np.ndarray]:
        """Yield the canvas, uint8 (H, W, 3), at the start and after each step."""
        return (env.observe()["canvas"] for env in self.replay())


def unpacked_header(env: SketchEnv, agent: str = "") -> Header:
    """The header for an env that has just been reset. The pictures of its problem are arrays until it is `packed`."""
    if env.spec is None:
        raise EpisodeError("only an env from gym.make can be recorded: replay needs its id")
    return Header(
        written_by=f"sketchenv {__version__}",
        env_id=env.spec.id,
        options=env.settings,
        task=None if env.task == NO_TASK else env.task,
        level=env.episode_level,
        problem=env.problem,
        metrics=env.metrics,
        agent=agent,
    )


def packed(header: Header, fast: bool = False) -> Header:
    """A `header` whose problem holds only JSON values. `fast` is as in `encode_png`."""
    pictures = {name: {"png": png_base64(picture, fast)} for name, picture in pictures_of(header.problem).items()}
    return header.model_copy(update={"problem": header.problem | pictures})


def step_fields(header: Header, action: Any, reward: float, terminated: bool, info: dict[str, Any]) -> dict[str, Any]:
    """As `Step.of`, in JSON values. Fields that have their defaults are left out."""
    metrics = {name: float(info[name]) for name in header.metrics}
    fields = {"action": _pack_action(action), "reward": float(reward), "metrics": metrics}
    if info["invalid"]:
        fields["invalid"] = True
    if info.get("feedback"):
        fields["feedback"] = info["feedback"]
    if terminated:
        fields["terminated"] = True
    if info.get("evidence"):
        fields["evidence"] = info["evidence"]
    return fields


def ending_of(header: Header, last: Step, steps: int) -> str:
    """How an episode ended, from its `last` step and the number of its `steps`."""
    if last.ending:
        return last.ending
    if isinstance(last.action, dict) and last.action.get("stop"):
        return "stopped"
    return "budget" if steps == header.options["budget"] else "done"


def check_registered(env_id: str) -> None:
    """Raise `EpisodeError` for an unknown `env_id`.

    Call it before `gym.make`, which would import any module that a file named.
    """
    if env_id not in gym.registry:
        raise EpisodeError(f"{env_id} is not registered: import the module that defines it, or pass --import")


def _is_task(recorded: dict[str, Any], env: SketchEnv, task: int) -> bool:
    """Release 0.1 ignored colour profiles, so a record of a user's photo may hold it unconverted."""
    present = env._generate(task)
    if _same_problem(recorded, present):
        return True
    if not isinstance(env, LevelledEnv):
        return False
    _, number = env.locate_task(task)
    return _same_problem(recorded, present | env.problem_source.unconverted_pictures(number, env.shape))


def _same_problem(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two problems have the same fields and content."""

    def same(a: Any, b: Any) -> bool:
        return np.array_equal(a, b) if isinstance(a, np.ndarray) else json.dumps(a) == json.dumps(b)

    return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)


def to_line(entry: BaseModel) -> bytes:
    """A header or a step as its line of an episode file. A step leaves out the fields that have their defaults."""
    # Escaping to ASCII keeps even a lone surrogate from a model writable.
    return json.dumps(entry.model_dump(exclude_defaults=not isinstance(entry, Header))).encode() + b"\n"


def _read_header(fields: Any) -> Header:
    if not isinstance(fields, dict) or fields.get("format") != "sketchenv-episode":
        raise ValueError("this is not a sketchenv episode")
    if fields.get("version") != FORMAT_VERSION:
        raise ValueError(f"format version {fields.get('version')} needs a newer sketchenv")
    return Header(**fields)


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return "{loc[0]}: {msg}".format_map(error.errors()[0])
    return f"not JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else str(error)


def _pack_action(action: Any) -> Any:
    if isinstance(action, ToolCall):
        fields = {name: value for name, value in vars(action).items() if value}
        if not (action.error or action.stop):
            fields = {"tool": action.tool, **fields}  # even if it is empty
        return json.loads(json.dumps(fields, default=lambda value: np.asarray(value).tolist()))
    return np.asarray(action).tolist()


def _unpack(value: Any) -> Any:
    return decode_png(base64.b64decode(value["png"])) if isinstance(value, dict) and "png" in value else value
