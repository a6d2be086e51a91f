"""The expert's paintings of the test tasks, which take it over a minute and are the same in every report.

Only the strokes are stored. A report plays them, so their scores are its own.
"""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sketchenv.envs.easel.brush import BRUSH
from sketchenv.evaluation.report.entries import identity
from sketchenv.records.episode import Episode, Header
from sketchenv.runs.tasks import episode_seed
from sketchenv.tools import ToolCall

STORED = Path(__file__).with_suffix(".npz")  # scripts/expert_paintings.py writes it


def stored_moves(task: str, header: Header, seed: int) -> list[ToolCall]:
    """The moves that the expert makes with this `seed`, or none if they are not stored.

    `task` is the `identity` of the record that has this `header`, so other rules or other pixels find nothing.
    """
    if task not in _stored() or seed != episode_seed(0, header.env_id, header.task or 0):
        return []
    return [BRUSH.from_array(stroke) for stroke in _stored()[task]]


def store(episodes: Iterable[Episode]) -> None:
    """Replace what is stored by these `episodes`, of a run of the expert with seed 0."""
    paintings: dict[str, Any] = {}
    for episode in episodes:
        with episode.make_env() as env:
            strokes = [env.to_action(step.playable()) for step in episode.steps]
        paintings[identity(episode)] = np.array(strokes, np.float16)  # fine enough for the tool's thousandths
    np.savez_compressed(STORED, **paintings)


@functools.cache
def _stored() -> dict[str, np.ndarray]:
    with np.load(STORED) as paintings:
        return dict(paintings)
