import shutil

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from sketchenv.canvas import images
from sketchenv.envs.easel.references import ImageList

PAINT = "Easel-Natural-v0"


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
        return {picture.tobytes() for picture in ImageList(pictures).split(share)[1].sources}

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
