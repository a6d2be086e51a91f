import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import id_of, same

from sketchenv.wrappers import StackedObservation, StrokeWindow, VectorStrokeWindow

NATURAL = id_of("Natural")


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_it_is_a_gymnasium_env():
    check_env(StrokeWindow(gym.make(NATURAL, size=(16, 40))), skip_render_check=True)


@pytest.mark.parametrize(("mode", "copy"), [("NextStep", True), ("SameStep", True), ("SameStep", False)])
def test_the_vector_form_equals_single_ones(rng, mode, copy):
    options = {"size": (24, 32), "budget": 3}
    ours = VectorStrokeWindow(gym.make_vec(NATURAL, 3, autoreset_mode=mode, copy=copy, **options))
    expected = gym.make_vec(NATURAL, 3, "sync", {"autoreset_mode": mode}, [StrokeWindow], **options)
    assert same(ours.reset(seed=0), expected.reset(seed=0))
    for actions in rng.uniform(-1.2, 1.2, (9, 3, 7)):
        results = ours.step(actions)
        assert same(results, expected.step(actions))
        assert results[0] in ours.observation_space


@pytest.mark.parametrize("is_upright", [False, True])
def test_the_window_goes_to_the_error_and_lies_along_it(is_upright):
    reference = np.full((64, 64, 3), 255, np.uint8)
    reference[16:28] = 200, 0, 0
    env = StrokeWindow(gym.make(NATURAL, size=64, reward={"l1": -1}))
    env.reset(options={"reference": reference.swapaxes(0, 1) if is_upright else reference})
    reward = env.step(np.zeros(7))[1]
    canvas = env.unwrapped.observe()["canvas"]
    rows, columns = np.nonzero((canvas.swapaxes(0, 1) if is_upright else canvas)[..., 1] < 255)
    assert np.ptp(columns) > np.ptp(rows)
    assert 10 < rows.mean() < 34
    assert reward > 0


@pytest.mark.parametrize("opacity", [0.1, -0.2])
def test_the_colour_makes_the_reference_under_any_opacity(opacity):
    env = StrokeWindow(gym.make(NATURAL, size=32))
    env.reset(options={"reference": np.full((32, 32, 3), (200, 150, 100), np.uint8)})
    env.step(np.array([0, 0, 0, 0, 0.5, 0, opacity]))
    assert env.unwrapped.observe()["canvas"].min((0, 1)) == pytest.approx([200, 150, 100], abs=1)


def test_rewards_have_a_spread_near_1_early_and_late(rng):
    envs = VectorStrokeWindow(gym.make_vec(NATURAL, 16))
    envs.reset(seed=0)
    rewards = np.array([envs.step(actions)[1] for actions in rng.normal(0, 0.2, (128, 16, 7))])
    assert all(0.3 < part.std() < 2 for part in np.split(rewards, 4))


def test_other_envs_are_refused():
    for env in (gym.make(id_of("Maze")), gym.make(id_of("Tiling")), StackedObservation(gym.make(NATURAL))):
        with pytest.raises(ValueError, match="painting env"):
            StrokeWindow(env)
    with pytest.raises(ValueError, match="painting env"):
        VectorStrokeWindow(gym.make_vec(id_of("Maze"), 2))
    with pytest.raises(ValueError, match="device"):
        VectorStrokeWindow(gym.make_vec(NATURAL, 2, device="cpu", size=16, bank_size=2))


def test_a_snapshot_holds_the_window():
    envs = VectorStrokeWindow(gym.make_vec("Easel-Natural-v0", 2, size=32))
    envs.reset(seed=0)
    actions, snapshot = np.full(envs.action_space.shape, 0.3, np.float32), envs.snapshot()
    first = envs.step(actions)[:2]
    envs.step(actions)
    envs.restore(snapshot)
    np.testing.assert_equal(envs.step(actions)[:2], first)
