import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, actions_for, play, same

from sketchenv import batched, draw_stroke

ENV = "Easel-Programmatic-v0"


def episode(env_id=ENV, **options):
    env = gym.make(env_id, budget=6, **options)
    first = env.reset(seed=0)[1]
    results = play(env, actions_for(env, 6))
    return first, [result[1] for result in results], results[-1]


def redness(observation, terms):
    return observation["canvas"][..., 0].mean() / 255 + terms["ssim"]


def test_the_terms_are_what_numpy_computes():
    env = gym.make(ENV, size=(33, 45), reward={"mse": -1, "ink": -0.1})
    env.reset(seed=0)
    white, ink = np.full((33, 45, 3), 255, np.uint8), 0
    for action in actions_for(env, 10):
        observation, _, _, _, info = env.step(action)
        ink += 1 - draw_stroke(white, [*action[:10], 0, 0, 0]).mean() / 255
        assert info["mse"] == pytest.approx(
            ((observation["canvas"] / 255 - observation["reference"] / 255) ** 2).mean()
        )
        assert info["ink"] == pytest.approx(ink, abs=1e-3)
    assert env.reset()[1]["ink"] == 0


def test_dense_and_final_rewards_pay_for_the_same_value_and_leave_the_score_alone():
    weights = {"ssim": 2, "l1": -1, "edge_iou": 0.5, "steps": -0.01}
    (first, dense, last), (_, final, _) = episode(reward=weights), episode(reward=weights, reward_at="end")
    before, after = (sum(weight * info[name] for name, weight in weights.items()) for info in (first, last[4]))
    assert sum(dense) == pytest.approx(after - before)
    assert final == [0] * 5 + [pytest.approx(after)]
    assert last[4]["score"] == episode()[2][4]["score"]


def test_a_users_function_directly_or_by_name(monkeypatch):
    monkeypatch.setattr("helpers.redness", redness, raising=False)
    first, rewards, last = episode(reward=redness)
    assert sum(rewards) == pytest.approx(redness(last[0], last[4]) - 1 - first["ssim"])
    assert episode(reward="helpers:redness")[1] == rewards


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_shaping_moves_the_discounted_return_by_a_constant_and_survives_a_restore(env_id):
    terms = gym.make(env_id).term_names
    options = {"shaping": dict.fromkeys(terms, 0.3), "gamma": 0.9}
    (first, shaped, _), plain = episode(env_id, **options), episode(env_id)[1]
    discounts = 0.9 ** np.arange(len(plain))
    assert discounts @ shaped == pytest.approx(discounts @ plain - 0.3 * sum(first[name] for name in terms))

    env = gym.make(env_id, **options)
    env.reset(seed=0)
    snapshot, actions = env.snapshot(), actions_for(env, 4)
    expected = play(env, actions)
    env.restore(snapshot)
    assert same(play(env, actions), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reward": {"sim": 1}}, "no term 'sim'.*ssim"),
        ({"reward": {"l1": "a lot"}}, "finite number"),
        ({"reward": "{ssim:1}"}, "JSON such as"),
        ({"shaping": 3}, "weights over terms"),
        ({"reward_at": "never"}, "reward_at"),
        ({"reward": lambda observation, terms: np.nan}, "returned nan"),
        ({"reward": batched(lambda observations, terms: terms["l1"] * np.nan)}, "returned nan"),
        ({"reward": batched(lambda observations, terms: terms["l1"].mean())}, r"must return shape \(1,\)"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        episode(**options)


def test_a_batched_function_serves_one_env_and_is_weighed_with_terms(monkeypatch):
    def rednesses(observations, terms):
        return observations["canvas"][..., 0].mean((1, 2)) / 255 + terms["ssim"]

    monkeypatch.setattr("helpers.rednesses", batched(rednesses), raising=False)
    expected = 2 * np.array(episode(reward=redness)[1]) - episode(reward="l1")[1]

    class Critic:
        @batched
        def judge(self, observations, terms):
            return rednesses(observations, terms)

    for function in (redness, batched(rednesses), "helpers:rednesses", Critic().judge):
        assert episode(reward={function: 2, "l1": -1})[1] == pytest.approx(expected)


def test_a_final_reward_is_computed_only_at_the_end():
    seen = []
    episode(reward=lambda observation, terms: seen.append(terms["steps"]) or 0, reward_at="end")
    assert seen == [6]
