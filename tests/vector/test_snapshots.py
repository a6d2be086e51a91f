"""A batch's snapshot, held to playing on without one."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import id_of, same
from tensor_batches import MODES, NATURAL, pair, play_both


def actions_of(envs, count):
    envs.action_space.seed(0)
    return [envs.action_space.sample() for _ in range(count)]


def play(envs, actions):
    results = []
    for each in actions:
        results.append(envs.step(each))
        if envs.metadata["autoreset_mode"].value == "Disabled" and results[-1][2].any():
            results.append(envs.reset(options={"reset_mask": results[-1][2]}))
    return results


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["Natural", "SimpleMaze", "Tiling", "Parity"])
def test_a_restored_batch_plays_the_same_episodes_and_those_after_them(name, mode):
    options = {"autoreset_mode": mode, "budget": 3, "level": [1, 2], "shaping": "score"}
    options |= {"pad": "tools"} if name == "Parity" else {}
    envs, other = (gym.make_vec(id_of(name), 3, **options) for _ in range(2))
    envs.reset(seed=0)
    actions = actions_of(envs, 8)
    play(envs, actions[:3])
    snapshot = pickle.loads(pickle.dumps(envs.snapshot()))
    expected = play(envs, actions)
    for batch in (envs, other):
        batch.restore(snapshot)
        assert same(play(batch, actions), expected)


@pytest.mark.parametrize("mode", MODES)
def test_a_tensor_batch_restores_as_the_native_one_does(rng, mode):
    ours, expected = pair(NATURAL, "cpu", size=16, budget=2, autoreset_mode=mode, shaping="l1")
    ours.reset(seed=0), expected.reset(seed=0)
    play_both(ours, expected, rng, 2)
    snapshots = ours.snapshot(), expected.snapshot()
    for _ in range(2):
        play_both(ours, expected, rng, 7)
        ours.restore(snapshots[0]), expected.restore(snapshots[1])
    play_both(ours, expected, rng, 7)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_snapshot_of_another_batch_is_refused_and_changes_nothing(device):
    envs, twin, *others = (
        gym.make_vec(NATURAL, count, size=size, device=device) for count, size in [(2, 16), (2, 16), (3, 16), (2, 20)]
    )
    for each in (envs, twin, *others):
        each.reset(seed=0)
    for other in others:
        with pytest.raises(ValueError, match="snapshot"):
            envs.restore(other.snapshot())
    actions = np.full((2, 13), 0.5)
    assert (envs.step(actions)[1] == twin.step(actions)[1]).all()
