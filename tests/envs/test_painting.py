import csv
import tracemalloc

import gymnasium as gym
import numpy as np
import oracles
import pytest
from helpers import actions_for, play, play_expert, same
from PIL import Image

from sketchenv import draw_stroke
from sketchenv.canvas import ImageError
from sketchenv.envs import SUITES
from sketchenv.envs.easel.references import DATA

NATURAL = "Easel-Natural-v0"


def flat(level):
    return np.full((32, 32, 3), level, np.uint8)


def test_the_benchmark_has_the_papers_shape():
    envs = [gym.make(env_id, split="test") for env_id in SUITES["easel"]]
    expected = [(15, 64, 32), (40, 128, 96), (15, 128, 96), (40, 128, 128)]
    assert [(env.num_tasks, env.shape[0], env.budget) for env in envs] == expected


def test_every_photo_is_credited():
    with (DATA / "photos" / "credits.csv").open(encoding="utf-8") as file:
        credited = {row["file"] for row in csv.DictReader(file)}
    assert credited == {path.relative_to(DATA / "photos").as_posix() for path in DATA.glob("photos/*/*")}


@pytest.mark.parametrize("env_id", SUITES["easel"])
def test_steps_match_the_public_stroke_and_scikit_image(env_id):
    env = gym.make(env_id, size=(45, 70), render_mode="rgb_array")
    canvas = env.reset(seed=0)[0]["canvas"]
    for action in actions_for(env, 10):
        observation, _, _, _, info = env.step(action)
        canvas = draw_stroke(canvas, action)
        assert np.array_equal(observation["canvas"], canvas)
        terms = [info[term] for term in ("score", "ssim", "l1", "edge_iou")]
        assert terms == pytest.approx(oracles.similarity(canvas, observation["reference"]), abs=1e-6)
    assert np.array_equal(env.render(), np.hstack([observation["reference"], canvas]))


def test_references_may_be_a_folder_a_list_or_arrays(tmp_path):
    for name, level in (("2.png", 10), ("10.PNG", 20)):
        Image.fromarray(flat(level)).resize((50, 90)).save(tmp_path / name)
    for references in (tmp_path, str(tmp_path), [tmp_path / "2.png", flat(20)], np.stack([flat(10), flat(20)])):
        env = gym.make(NATURAL, references=references, size=32)
        assert env.num_tasks == 2
        assert same([env.reset(options={"task": task})[0]["reference"] for task in (0, 1)], [flat(10), flat(20)])


def test_a_large_folder_is_read_lazily_and_shared_by_a_batch(tmp_path):
    for index in range(5000):
        (tmp_path / f"{index}.png").touch()
    Image.fromarray(flat(7)).save(tmp_path / "4000.png")
    gym.make_vec(NATURAL, 1).reset()
    tracemalloc.start()
    envs = gym.make_vec(NATURAL, 16, references=tmp_path, size=32)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5000 * 400
    assert (envs.reset(options={"task": 4000})[0]["reference"] == 7).all()


def test_a_bad_reference_leaves_the_episode_as_it_was(tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8 not really")
    env, twin = (gym.make(NATURAL, references=[flat(9), tmp_path], size=32) for _ in range(2))
    actions = actions_for(env, 2)
    for each in (env, twin):
        each.reset(options={"task": 0})
        each.step(actions[0])
    for options in ({"task": 1}, {"reference": tmp_path / "broken.jpg"}, {"reference": flat(1), "canvas": [1]}):
        with pytest.raises(ImageError, match=r"broken\.jpg|shape"):
            env.reset(options=options)
    assert same(play(env, actions), play(twin, actions))


def test_bad_options_are_named(tmp_path):
    causes = {
        "no images": {"references": tmp_path},
        "no file or folder": {"references": tmp_path / "gone"},
        "16 to 2048": {"size": 4096},
        "whole number of pixels": {"size": "large"},
        "budget": {"budget": 0},
        "split": {"split": "valid"},
        "shape": {"references": np.zeros((3, 40, 50), np.uint8)},
    }
    for cause, options in causes.items():
        with pytest.raises(ValueError, match=cause):
            gym.make(NATURAL, **options)


def test_a_snapshot_fits_only_the_same_settings():
    env = gym.make(NATURAL, size=32)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="snapshot"):
        gym.make(NATURAL, size=33).restore(env.snapshot())


def test_the_expert_is_seeded_and_leaves_the_env_alone():
    env = gym.make("Easel-Abstract-v0")
    env.reset(seed=0)
    before = env.snapshot().state
    assert env.expert(seed=1) == env.expert(seed=1) != env.expert(seed=2)
    assert same(tuple(env.state), tuple(before))


def test_the_expert_starts_from_any_canvas_and_gains_with_effort(rng):
    env, scores = gym.make(NATURAL, size=(40, 51), budget=24), []
    problem = {"reference": DATA / "photos/test/cat.png", "canvas": rng.integers(0, 256, (40, 51, 3), np.uint8)}
    for effort in (0.05, 2):
        start = env.reset(options=problem)[1]["score"]
        scores.append(play_expert(env, effort=effort))
    assert start + 0.1 < scores[0] < scores[1] - 0.05


def test_the_expert_does_not_spoil_a_finished_picture():
    env = gym.make(NATURAL, size=32, budget=3)
    env.reset(options={"reference": flat(40), "canvas": flat(40)})
    assert play_expert(env) == 1
