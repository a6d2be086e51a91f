import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sketchenv.wrappers import Curriculum, StackedObservation, VectorCurriculum
from sketchenv.wrappers.curriculum import Ladder

WALK = "VisuoThink-Navigation-v0"


def test_a_ladder_rises_on_a_full_window_at_its_own_level():
    ladder = Ladder(range(1, 7), [5, 2, 3], threshold=0.75, window=4)
    assert [ladder.record(2, score) for score in (0, 1, 1, 0, 1, 1)] == [False] * 4 + [True, False]
    assert not any(ladder.record(2, 1) for _ in range(9))
    for _ in range(20):
        ladder.record(ladder.level, 1)
    assert ladder.level == 5


@pytest.mark.parametrize(("plays_well", "levels"), [(True, [1, 1, 2, 2, 3, 3, 3, 3]), (False, [1] * 8)])
def test_a_single_env_climbs_to_its_level_only_on_success(plays_well, levels):
    env, seen = Curriculum(StackedObservation(gym.make(WALK, size=36)), window=2), []
    for seed in range(8):
        seen.append(env.reset(seed=seed)[1]["level"])
        while env.unwrapped.running:
            env.step(env.unwrapped.expert() if plays_well else np.argmin(env.unwrapped.action_masks()))
    assert seen == levels
    assert [env.reset(options=options)[1]["level"] for options in ({"level": 2}, None)] == [2, levels[-1]]


@pytest.mark.parametrize(
    "batch", [{"autoreset_mode": "SameStep"}, {"autoreset_mode": "NextStep"}, {"vectorization_mode": "sync"}]
)
def test_a_batch_shares_one_ladder(batch):
    envs = VectorCurriculum(gym.make_vec(WALK, 4, level=4, size=36, **batch), threshold=0, window=4)
    levels = [envs.reset(seed=0)[1]["level"]]
    levels += [envs.step(np.full(4, 7))[4]["level"] for _ in range(70)]
    assert np.unique(levels).tolist() == [1, 2, 3, 4]
    assert (np.diff(levels, axis=0) >= 0).all()


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_gymnasiums_checker_and_an_env_without_levels():
    check_env(Curriculum(gym.make(WALK, size=36)))
    with pytest.raises(ValueError, match="levels"):
        Curriculum(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="levels"):
        VectorCurriculum(gym.make_vec("CartPole-v1", 2, "sync"))
