"""The same episodes as a Minari dataset, with lossless pictures."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from sketchenv.records.episode import Episode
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
    """No array stands for a closing `submit`, so the step before it ends the episode, and gets its reward too."""
    with episode.make_env() as env:
        observations, actions, rewards = [env.observe()], [], list[float]()
        for step in episode.steps:
            try:
                actions.append(env.to_action(step.playable()))
            except InvalidCall:
                if step is not episode.steps[-1] or not rewards:
                    raise
                rewards[-1] += step.reward
            else:
                rewards.append(step.replay(env))
                observations.append(env.observe())
    return EpisodeBuffer(
        observations={key: np.stack([each[key] for each in observations]) for key in observations[0]},
        actions=np.array(actions, env.action_space.dtype),
        rewards=rewards,
        terminations=[False] * (len(rewards) - 1) + [True],
        truncations=[False] * len(rewards),
        infos={},
    )
