import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import id_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sketchenv.training import logs, loop
from sketchenv.training.algorithms.ppo import PPO
from sketchenv.training.batches import Collector, make_batch
from sketchenv.training.means import Means


def test_the_means_are_those_of_whole_episodes_as_gymnasium_counts_them():
    envs = make_batch(id_of("Navigation"), 5, {"level": 1, "size": 36, "budget": 6, "reward": "closeness"})
    counted, means = gym.wrappers.vector.RecordEpisodeStatistics(envs), Means("cpu")
    ends, step = [[] for _ in range(5)], counted.step

    def watched_step(actions):
        *_, infos = results = step(actions)
        for index in np.flatnonzero(infos.get("_final_info", ())):
            ends[index].append([infos["episode"]["r"][index], infos["final_info"]["refusals"][index]])
        return results

    counted.step = watched_step
    collector = Collector(counted, 0, means, reward_scale=20)
    for seed in range(30):
        assert len(collector.observations["canvas"]) == 5
        collector.step(torch.from_numpy(np.random.default_rng(seed).integers(envs.single_action_space.n, size=5)))
    logged, whole = means.take(), [end for own in ends for end in own[1:]]
    assert [logged["episodes/return"], logged["terms/refusals"]] == pytest.approx(np.mean(whole, 0), abs=1e-6)
    assert logged["episodes/return"] != 0
    assert means.take() == {}


def test_a_killed_run_logs_every_round_once(tmp_path, monkeypatch):
    """Each round reports its own number. The last save is in the middle of a stretch, and one more ends unsaved."""
    rounds = iter([*range(1, 10), None, *range(7, 13)])
    save = loop.Run.save

    def learn(self, learning_rate):
        if (number := next(rounds)) is None:
            raise MemoryError
        self.report(number=torch.tensor(number))
        return 10, []

    monkeypatch.setattr(PPO, "learn", learn)
    monkeypatch.setattr(logs, "LEAST_STRETCH", 40)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop.Run, "save", lambda run: run.steps in (60, 120) and save(run))
    settings = {"steps": 120, "options": {"level": 1, "size": 36, "budget": 1}, "hyper": {"num_envs": 2}}
    with pytest.raises(MemoryError):
        loop.train(id_of("Navigation"), "ppo", tmp_path, **settings)
    loop.train(id_of("Navigation"), "ppo", tmp_path, **settings)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("losses/number")
    assert [(event.step, event.value) for event in logged] == [(40, 2.5), (80, 6.5), (120, 10.5)]
