import numpy as np
import pytest
import torch
from helpers import id_of

from sketchenv.training import checkpoint, loop
from sketchenv.training.algorithms.ink_vine import InkVine, InkVineHyper
from sketchenv.training.algorithms.vine import Vine, VineHyper
from sketchenv.training.batches import make_batch
from sketchenv.training.curves import CurveTasks
from sketchenv.training.painter import WEIGHTS
from sketchenv.training.painter.colours import coloured, coloured_by_samples
from sketchenv.training.painter.windows import Scene, seed_shapes

NATURAL = id_of("Natural")
OPTIONS, SMALL = {"size": 32, "budget": 12}, {"width": 32, "stages": 2, "proposals": 8, "num_envs": 8, "directions": 4}


def learner_paid(reward):
    envs = make_batch(NATURAL, SMALL["num_envs"], {**OPTIONS, "reward": reward})
    torch.manual_seed(0)
    return Vine(envs, VineHyper(**SMALL), 0, "cpu")


def test_it_learns_to_paint_from_the_score(tmp_path):
    curve = loop.train(NATURAL, "vine", tmp_path, steps=1600, options=OPTIONS, hyper=SMALL)
    assert curve[-1]["score"] > curve[0]["score"] + 0.1


def test_it_follows_a_reward_that_has_no_gradient():
    def dark_pixels(observation, terms):
        return (observation["canvas"].max(2) < 100).mean()

    def darkness_after(sign):
        learner = learner_paid({dark_pixels: sign})
        for _ in range(30):
            learner.learn(6e-3)
        return dark_pixels({"canvas": np.vstack(learner._collector.observations["canvas"].numpy())}, {})

    assert darkness_after(1) > 2 * darkness_after(-1) + 0.1


def test_it_learns_a_colour_that_the_reference_lacks():
    def blueness(observation, terms):
        red, _, blue = observation["canvas"].mean((0, 1))
        return (blue - red) / 255

    learner = learner_paid(blueness)
    for _ in range(50):
        learner.learn(2e-2)
    assert blueness({"canvas": np.vstack(learner._collector.observations["canvas"].numpy())}, {}) > 0.3


def test_neither_a_rewards_scale_nor_a_cost_for_each_step_changes_an_update():
    def gradients(reward):
        learner = learner_paid(reward)
        learner.learn(0.0)
        return torch.cat(
            [state["momentum"].flatten() for state in learner.optimiser.state.values() if "momentum" in state]
        )

    plain, other = gradients("score"), gradients({"score": 1000, "steps": -1})
    assert (plain - other).norm() < 1e-3 * plain.norm()


def test_a_reward_that_rises_in_steps_keeps_the_losses_in_scale():
    learner = learner_paid(lambda observation, terms: round(terms["score"], 1))
    for _ in range(12):
        learner.learn(6e-3)
    assert abs(learner.means.take()["losses/move"]) < 10


def test_a_function_is_not_stored_as_a_term_or_as_another_function(tmp_path):
    def ink(observation, terms):
        return 0

    ink.__qualname__ = "ink"
    reward = {"score": 1, ink: 2, (lambda observation, terms: 0): 3, (lambda observation, terms: 0): 4}
    loop.train(NATURAL, "vine", tmp_path, minutes=0, options={"size": 16, "budget": 1, "reward": reward}, hyper=SMALL)
    stored = checkpoint.load(tmp_path)["settings"]["options"]["reward"]
    assert list(stored.values()) == [1, 2, 3, 4] and "ink" not in stored


def test_sampled_colours_are_near_the_solved_ones():
    envs = make_batch(NATURAL, 64, {})
    scene = Scene(envs.reset(seed=0)[0], "cpu")
    shapes = seed_shapes(scene, torch.rand(64, 1, 4, generator=torch.Generator().manual_seed(0)))
    sampled = coloured_by_samples(scene, torch.nn.functional.pad(shapes, (0, 3)))[..., 10:]
    solved = coloured(scene, shapes)[..., 10:]
    of_whole_picture = scene.reference.mean((1, 2))[:, None] / 255
    assert (sampled - solved).abs().mean() < (of_whole_picture - solved).abs().mean() / 4


def test_a_run_that_began_with_a_gpus_sizes_keeps_them_anywhere(tmp_path, device):
    hyper = {"width": 16, "stages": 1, "proposals": 2}
    first = hyper if device == "cuda" else hyper | VineHyper.on_gpu
    loop.train(NATURAL, "vine", tmp_path, steps=1, options={"size": 16, "budget": 1}, hyper=first, device=device)
    assert (
        loop.train(NATURAL, "vine", tmp_path, steps=65, options={"size": 16, "budget": 1}, hyper=hyper)[-1]["steps"]
        == 128
    )


def test_it_takes_shaping_with_the_envs_own_discount(tmp_path):
    options = {"size": 16, "budget": 2, "shaping": {"l1": -1}, "gamma": 1}
    assert loop.train(NATURAL, "vine", tmp_path, steps=8, options=options, hyper=SMALL)[-1]["steps"] == 8
    with pytest.raises(ValueError, match="gamma"):
        loop.train(NATURAL, "vine", tmp_path, steps=16, options=options | {"gamma": 0.5}, hyper=SMALL)


def test_it_starts_from_the_painter_and_refuses_what_it_cannot_learn(tmp_path):
    loop.train(NATURAL, "vine", tmp_path / "run", minutes=0, options={"size": 16, "budget": 1}, init="painter")
    weights = [checkpoint.load(path)["state"]["policy"] for path in (tmp_path / "run", WEIGHTS)]
    assert not any(weights[0].pop(name).any() for name in list(weights[0]) if ".taste." in name)
    torch.testing.assert_close(*weights, check_dtype=False)
    loop.train(
        NATURAL, "analytic", tmp_path / "back", minutes=0, options={"size": 16, "budget": 1}, init=tmp_path / "run"
    )
    with pytest.raises(ValueError, match="leave out reward_at"):
        loop.train(NATURAL, "vine", tmp_path / "other", options={"reward_at": "end"})
    with pytest.raises(ValueError, match="whose action is a stroke"):
        loop.train(id_of("Tiling"), "vine", tmp_path / "other")


def pen_learner(name, **options):
    envs = make_batch(id_of(name), 16, options)
    torch.manual_seed(0)
    return InkVine(envs, InkVineHyper(num_envs=16, resolution=32, patch=2, width=16, samples=16), 0, "cpu")


def test_with_a_pen_it_learns_from_a_dense_reward_and_never_asks_the_expert(monkeypatch):
    learner = pen_learner("CircleOutline", level=1, size=64, reward="traced")
    for name in ("expert", "expert_actions", "_plan"):
        monkeypatch.setattr(type(learner.envs.env), name, None)
    curve_tasks = CurveTasks(id_of("CircleOutline"), {"level": 1, "size": 64}, 32)
    untrained = curve_tasks.score(learner)
    for _ in range(150):
        learner.learn(5e-3)
    assert curve_tasks.score(learner) > untrained + 0.3


def test_it_warns_if_no_preview_shows_the_reward_and_has_few_episodes_judged(monkeypatch):
    learner = pen_learner("Handwriting", size=128)
    judged = []
    monkeypatch.setattr(type(learner.envs.env.judge), "verdict", lambda *given: judged.append(1) or given[-1])
    with pytest.warns(UserWarning, match="reward=traced"):
        for _ in range(17):
            learner.learn(5e-3)
    assert len(judged) <= 2 * 17  # two of the 16 envs play whole episodes


def test_with_a_pen_it_shares_the_imitators_network_and_takes_only_strokes(tmp_path):
    maze, options = id_of("SimpleMaze"), {"level": 1, "size": 128, "budget": 2}
    loop.train(maze, "imitate", tmp_path / "first", minutes=0, options=options, hyper={"resolution": 16})
    assert loop.train(maze, "vine", tmp_path / "next", steps=1, options=options, init=tmp_path / "first")[-1]["steps"]
    with pytest.raises(ValueError, match="whose network is not the one"):
        loop.train(maze, "vine", tmp_path / "other", init=WEIGHTS)
    with pytest.raises(ValueError, match="whose action is a stroke"):
        loop.train(maze, "vine", tmp_path / "other", options={"actions": "pen"})
