"""The expert and the controls. Each env supplies its own; a move depends only on the state and the seed."""

from typing import Any

from sketchenv.core import SketchEnv


class Expert:
    privileged = True

    def __init__(self, effort: float = 1.0) -> None:
        self.effort = effort

    def reset(self, env: SketchEnv, seed: int) -> None:
        self.env, self.seed = env, seed

    def act(self, observation: Any) -> Any:
        return self.env.expert(self.seed, self.effort)


class Control:
    def __init__(self, name: str) -> None:
        self.name = name

    def reset(self, env: SketchEnv, seed: int) -> None:
        controls = env.baselines.controls
        if self.name not in controls:
            raise ValueError(f"{env.spec and env.spec.id} has no {self.name} agent; it has {', '.join(controls)}")
        self.moves = controls[self.name](env, seed)

    def act(self, observation: Any) -> Any:
        return next(self.moves)
