"""Saving an episode in the middle, and going back to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sketchenv.core.standing import Standing
from sketchenv.core.tasks import Problem


@dataclass(frozen=True)
class Snapshot:
    """All that an episode's future depends on. It can be pickled, and restored any number of times."""

    env_class: str
    settings: dict[str, Any]
    mixture: Any  # of the levels of the episodes to come
    standing: Standing
    problem: Problem
    state: Any
    metrics: dict[str, float]
    random_state: Mapping[str, Any]
    recording: list[Any]
