import json
import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from sketchenv.canvas import images
from sketchenv.envs.easel.references import ImageList
from sketchenv.runs.suites import unused_options
from sketchenv.training.contents import all_contents

PAINT, OUTLINE, WALK = "Easel-Natural-v0", "Easel-CircleOutline-v0", "VisuoThink-Navigation-v0"
PARITY, VISION = "Sketchpad-Parity-v1", "Sketchpad-Vision-v1"


def save_picture(folder, number):
    """Its red says which it is, and its green rises from left to right."""
    pixels = np.zeros((90, 120, 3), np.uint8)
    pixels[..., 0], pixels[..., 1] = 5 * number, 2 * np.arange(120)
    Image.fromarray(pixels).save(folder / f"{number}.png")


@pytest.fixture
def folder(tmp_path):
    for number in range(20):
        save_picture(tmp_path, number)
    return tmp_path


def references(folder, split, **options):
    env = gym.make(PAINT, references=folder, holdout=0.3, split=split, size=32, **options)
    return np.array([env.reset(options={"task": task})[0]["reference"] for task in range(env.num_tasks or 300)])


def numbers(pictures):
    return set((pictures[:, [0, 0, -1, -1], [0, -1, 0, -1], 0] // 5).ravel().tolist())


def test_training_crops_and_flips_all_but_the_held_out_pictures(folder):
    train, test = references(folder, "train"), references(folder, "test")
    assert numbers(train) == set(range(20)) - numbers(test)
    assert numbers(references(folder, "train", level=4)) <= numbers(train)
    assert 2 <= len(test) <= 11
    slopes = train[:, 0, -1, 1].astype(int) - train[:, 0, 0, 1]
    assert 0.4 < (slopes > 0).mean() < 0.6
    assert len(set(abs(slopes))) > 20


def test_no_picture_changes_sides_when_files_are_added_renamed_or_copied(folder):
    held_out = numbers(references(folder, "test"))
    for number in range(20):
        shutil.copy((folder / f"{number}.png").rename(folder / f"x{99 - number}.png"), folder / f"copy {number}.png")
        save_picture(folder, 20 + number)
    assert numbers(references(folder, "test")) & set(range(20)) == held_out
    assert not numbers(references(folder, "train")) & held_out


@pytest.mark.parametrize("options", [{"holdout": 0.3}, {"size": 300}])
def test_a_batch_decodes_each_file_once(folder, monkeypatch, options):
    opened, open_image = [], images.open_image
    monkeypatch.setattr(
        images, "open_image", lambda source, convert: opened.append(source) or open_image(source, convert)
    )
    envs = gym.make_vec(PAINT, 4, references=folder, **options)
    for seed in range(20):
        envs.reset(seed=seed)
    files = [source for source in opened if isinstance(source, str)]
    assert len(files) == len(set(files)) > 5


@pytest.mark.parametrize("holdout", [0.1, 0.9])
def test_a_small_folder_is_refused_or_else_keeps_its_sides_as_it_grows(rng, holdout):
    def held_out(pictures, share):
        return {picture.tobytes() for picture in ImageList(pictures).split(share)[1]}

    refused = 0
    for pictures in rng.integers(256, size=(100, 20, 2, 2, 3), dtype=np.uint8):
        first, share = pictures[:10], holdout
        try:
            held_out(first, share)
        except images.ImageError as error:
            refused, share = refused + 1, float(str(error).rpartition("try holdout=")[2])
        before = held_out(first, share)
        assert 0 < len(before) < 10
        assert held_out(pictures, share) & {picture.tobytes() for picture in first} == before
    assert 20 < refused < 50  # 0.9 ** 10 of them


def test_bad_requests_say_why(folder):
    pair = [folder / "0.png", folder / "1.png"]
    for options, message in (
        ({"references": pair[:1] * 2, "holdout": 0.5}, "two different"),
        ({"references": folder, "holdout": 20}, "between 0 and 1"),
        ({"holdout": 0.2}, "pass references"),
    ):
        with pytest.raises(ValueError, match=message):
            gym.make(PAINT, **options)


def save_outline(task, number, variant):
    save_picture(task, number)
    (task / f"{number}.png").rename(task / "image.png")
    mask = np.zeros((90, 120), np.uint8)
    mask[20:60, 10 + 60 * variant : 50 + 60 * variant] = 255
    Image.fromarray(mask).save(task / "mask.png")
    (task / "instruction.txt").write_text(f"Outline the {('left', 'right')[variant]} one.")


def save_vision(task, number, variant):
    save_picture(task, number)
    fields = {"images": [f"{number}.png"], "query": f"Question {variant}: (A) red (B) green", "answer": "A"}
    (task / "request.json").write_text(json.dumps(fields))


def save_parity(task, number, variant):
    fields = {"code": f"x**2 + {number}", "label": ("even", "odd")[variant], "id": variant}
    (task / "example.json").write_text(json.dumps(fields, indent=variant))


def save_map(task, number, variant):
    """The walls of the second row are the number's bits."""
    rows = ["🏠⬜⬜⬜🏢", f"{number:05b}".replace("0", "⬜").replace("1", "🚧")]
    (task / "solution.json").write_text(json.dumps({"initial_map": rows, "id": variant}))


def number_of_map(problem):
    return int(bytes(problem["map"][1]).replace(b".", b"0").replace(b"#", b"1"), 2)


KINDS = {  # how a task is saved, and how its number is found in its problem
    OUTLINE: (save_outline, lambda problem: problem["image"][32, 32, 0] // 5),
    VISION: (save_vision, lambda problem: problem["image_1"][0, 0, 0] // 5),
    PARITY: (save_parity, lambda problem: int(problem["formula"].split()[-1])),
    WALK: (save_map, number_of_map),
}


def save_tasks(folder, env_id, numbers, variant=0):
    for number in numbers:
        (task := folder / f"{variant}-{number}").mkdir()
        KINDS[env_id][0](task, number, variant)


def problems(env):
    return [env.generate_at(3, task) for task in range(env.num_tasks)]


@pytest.mark.parametrize("env_id", KINDS)
def test_tasks_keep_their_side_as_a_folder_changes_and_variants_of_one_stay_together(tmp_path, env_id):
    def sides():
        envs = (gym.make(env_id, tasks=tmp_path, holdout=0.4, split=split, size=64) for split in ("train", "test"))
        return [set(map(KINDS[env_id][1], problems(env))) for env in envs]

    save_tasks(tmp_path, env_id, [0])
    save_tasks(tmp_path, env_id, [0], variant=1)
    with pytest.raises(ValueError, match="at least two different"):
        sides()
    save_tasks(tmp_path, env_id, range(1, 12))
    train, test = sides()
    assert sorted([*train, *test]) == list(range(12))
    for number in range(12):
        (tmp_path / f"0-{number}").rename(tmp_path / f"x{99 - number}")
    save_tasks(tmp_path, env_id, range(1, 20), variant=1)
    later_train, later_test = sides()
    assert sorted([*later_train, *later_test]) == list(range(20))
    assert (later_train >= train, later_test >= test) == (True, True)
    with pytest.raises(ValueError, match="to test on"):
        gym.make(env_id, tasks=tmp_path, holdout=1e-9)
    with pytest.raises(ValueError, match="pass tasks too"):
        gym.make(env_id, holdout=0.4)


def test_a_batch_and_a_pickled_env_keep_to_the_training_maps(tmp_path):
    save_tasks(tmp_path, WALK, range(8))
    train, test = (gym.make(WALK, tasks=tmp_path, holdout=0.4, split=split) for split in ("train", "test"))
    assert set(all_contents(train)).isdisjoint(all_contents(test))
    observations, infos = gym.make_vec(WALK, 64, tasks=tmp_path, holdout=0.4).reset(seed=0)
    copy = pickle.loads(pickle.dumps(train))
    for task, canvas in zip(infos["task"], observations["canvas"], strict=True):
        assert np.array_equal(copy.reset(options={"task": task})[0]["canvas"], canvas)


def test_words_are_held_out_whatever_their_capitals():
    words = [case(f"word{number}") for number in range(12) for case in (str.lower, str.upper)]
    envs = (gym.make("Easel-Handwriting-v1", words=words, holdout=0.4, split=split) for split in ("train", "test"))
    train, test = ([problem["word"] for problem in problems(env)] for env in envs)
    assert sorted(train + test) == sorted(words)
    assert {word.lower() for word in train}.isdisjoint(word.lower() for word in test)


@pytest.mark.parametrize(("env_id", "picture"), [(OUTLINE, "image.png"), (VISION, "1.png")])
def test_a_task_is_decoded_once_until_one_of_its_files_changes(tmp_path, monkeypatch, env_id, picture):
    save_tasks(tmp_path, env_id, [1])
    env, number_of = gym.make(env_id, tasks=tmp_path, size=64), KINDS[env_id][1]
    env.reset()
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        gym.make(env_id, tasks=tmp_path, size=64).reset()
    assert number_of(env.problem) == 1
    save_picture(tmp_path, 7)
    (tmp_path / "7.png").replace(tmp_path / "0-1" / picture)
    env.reset()
    assert number_of(env.problem) == 7


def test_among_several_envs_holdout_goes_to_those_that_are_given_data():
    assert unused_options([PAINT, OUTLINE], ["references", "holdout"]) == {
        PAINT: [],
        OUTLINE: ["holdout", "references"],
    }
    assert unused_options([PAINT, OUTLINE], ["tasks", "holdout"]) == {PAINT: ["holdout", "tasks"], OUTLINE: []}
