"""The agent `painter`: a trained `analytic` network that ships with the package. scripts/ship_painter.py writes it."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.painter.cascade import Cascade

WEIGHTS = Path(__file__).with_name("painter.pt")


@functools.cache
def _network() -> Cascade:
    stored = checkpoint.load(WEIGHTS)
    network = Cascade(stored["settings"]["hyper"]["width"], stored["settings"]["hyper"]["stages"])
    network.load_state_dict(stored["state"]["policy"])
    return network


class Painter(Agent):
    """Paints with the shipped network."""

    def __init__(self) -> None:
        self.fingerprint = checkpoint.weights_fingerprint(_network().state_dict())

    @override
    def check(self, env: SketchEnv) -> None:
        if env.family != "painting":
            raise ValueError(f"painter plays the four painting envs, and {env.spec and env.spec.id} is none of them")

    @override
    def moves(self, session: Session, seed: int) -> Iterator[np.ndarray]:
        while session.env.running:
            yield _network().play([session.env], seed)[0]
