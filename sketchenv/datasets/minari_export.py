"""The same episodes as a Minari dataset, with lossless pictures."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from sketchenv.core import SketchEnv
from sketchenv.records.episode import Episode
from sketchenv.session import Session
from sketchenv.tools import InvalidCall
from sketchenv.util.files import replacing_folder

DATASET_ID = "sketchenv/expert-v0"


def export_minari(folder: Path, files: Iterable[Path]) -> None:
    """Write `folder/minari`, one episode at a time. It appears only when whole."""
    dataset = None
    # Minari takes its root from the environment alone, and asks for an author and a link that we cannot know.
    with (
        replacing_folder(folder / "minari") as draft,
        mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(draft)),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".* is set to None")
        for episode in map(Episode.load, files):
            if dataset is None:
                dataset = minari.create_dataset_from_buffers(
                    DATASET_ID, [], episode.make_env(), algorithm_name="sketchenv expert", jpeg_encoding=False
                )
            dataset.update_dataset_from_buffer([_as_arrays(episode)])


def _as_arrays(episode: Episode) -> EpisodeBuffer:
    with (env := episode.make_env()):
        observations, actions = [env.observe()], _array_actions(env, episode)
        session = Session(env, header=episode.header, on_step=lambda _: observations.append(env.observe()))
        steps = session.play_out(actions).steps
    return EpisodeBuffer(
        observations={key: np.stack([each[key] for each in observations]) for key in observations[0]},
        actions=np.array([step.action for step in steps], env.action_space.dtype),
        rewards=[step.reward for step in steps],
        terminations=[step.terminated for step in steps],
        truncations=[False] * len(steps),
        infos={},
    )


def _array_actions(env: SketchEnv, episode: Episode) -> Iterator[Any]:
    """An array cannot submit, so where the expert did, its last stroke repeats until the budget ends."""
    action = None
    for step in episode.steps:
        with contextlib.suppress(InvalidCall):
            action = env.to_action(step.playable())
        yield action
    yield from itertools.repeat(action)
