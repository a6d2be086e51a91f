"""The expert and the controls, as agents. Each env supplies its own."""

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.core.baselines import Moves, play_expert
from sketchenv.session import Session


class Expert(Agent):
    privileged = True

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    def moves(self, session: Session, seed: int) -> Moves:
        return play_expert(session.env, seed, self.effort)


class Control(Agent):
    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, env: SketchEnv) -> None:
        if self.name not in env.baselines.controls:
            known = ", ".join(env.baselines.controls)
            raise ValueError(f"{env.spec and env.spec.id} has no {self.name} agent; it has {known}")

    def moves(self, session: Session, seed: int) -> Moves:
        return session.env.baselines.controls[self.name](session.env, seed)
