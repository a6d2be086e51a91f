"""The expert and the controls, as agents. Each env supplies its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import Moves, Player, play_expert
from sketchenv.core.levels import HoldoutOptions
from sketchenv.records.episode import Episode, Header
from sketchenv.session import Session

TEACHER = "On a user's own tasks the expert is a teacher: it follows the labels, and does not find the objects itself."


def has_teacher(env_class: type[SketchEnv], options: Mapping[str, Any]) -> bool:
    """Whether an env that is made with these `options` has an expert that follows the labels."""
    declared = env_class.Options
    return (
        issubclass(declared, HoldoutOptions) and declared.expert_follows_labels and bool(options.get(declared.own_data))
    )


class Expert(Agent):
    """Plays the env's `expert`, whose search `effort` scales."""

    privileged = True

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    @override
    def caveats(self, env: SketchEnv) -> list[str]:
        return [TEACHER] if env.spec and has_teacher(type(env), env.spec.kwargs) else []

    @override
    def moves(self, session: Session, seed: int) -> Moves:
        return play_expert(session.env, seed, self.effort)


class Control(Agent):
    """Plays the env's control of this `name`, such as "random"."""

    def __init__(self, name: str) -> None:
        self.name = name

    @override
    def check(self, env: SketchEnv) -> None:
        if self.name not in env.baselines.controls:
            learned = ["painter"] if env.family == "painting" else []
            known = ", ".join([*env.baselines.controls, "expert", *learned])
            raise ValueError(
                f"{env.spec and env.spec.id} has no {self.name} agent; it has {known}. "
                "A model or a trained policy takes a prefix, as in openai:MODEL or policy:PATH"
            )

    @override
    def moves(self, session: Session, seed: int) -> Moves:
        return session.env.baselines.controls[self.name](session.env, seed)


def play_each(
    env: SketchEnv, players: Mapping[str, Player], seed: int, header: Header | None = None
) -> Iterator[tuple[str, Episode]]:
    """Let each of the `players` play the task that `env` has just been reset to. Yields each one's name and episode."""
    start, header = env.snapshot(), header or Episode.begin(env).header
    for name, player in players.items():
        env.restore(start)
        yield name, Session(env, header=header).play_out(player(env, seed))
