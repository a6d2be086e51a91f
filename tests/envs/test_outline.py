import itertools

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
import scipy.ndimage
import skimage.draw
from helpers import play_expert, same
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sketchenv import ToolCall
from sketchenv.canvas.masks import load_mask
from sketchenv.core.task_files import TaskError
from sketchenv.envs.easel.ink import PEN_RADIUS, pen_call, straight
from sketchenv.envs.easel.regions import LEFT, REGION, RIGHT, ROW, enclosed, find_runs

CIRCLE, APPLE = "Easel-CircleOutline-v0", "Easel-AppleOutline-v0"
masks = st.tuples(st.integers(0, 2**31), st.integers(16, 45), st.floats(0, 1))


def random_mask(seed, size, density):
    """Padded, with noise in the padding too."""
    padded = (np.random.default_rng(seed).random((size + 1, -(-size // 8) * 8)) < density).astype(np.uint8)
    return padded, padded[:size, :size], size


@given(masks, st.sampled_from([0, 1]))
def test_regions_are_scipys(mask, value):
    padded, visible, size = random_mask(*mask)
    expected, count = scipy.ndimage.label(visible == value, np.ones((3, 3)) if value else None)
    found = np.zeros((size, size), int)
    for run in find_runs(padded, size, value):
        found[run[ROW], run[LEFT] : run[RIGHT]] = run[REGION] + 1
    assert np.array_equal(found > 0, expected > 0)
    assert len(set(zip(found[found > 0], expected[found > 0], strict=True))) == len(set(found[found > 0])) == count


@given(masks, st.floats(0, 6))
def test_the_enclosed_region_is_scipys(mask, grow):
    padded, visible, size = random_mask(*mask)
    holes = scipy.ndimage.binary_fill_holes(visible) & ~visible.astype(bool)
    expected = scipy.ndimage.distance_transform_edt(~holes) <= grow if holes.any() else holes
    assert np.array_equal(enclosed(padded, size, grow), expected)


def square_task():
    env, mask = gym.make(CIRCLE), np.zeros((256, 256), bool)
    mask[64:192, 64:192] = True
    env.reset(options={"image": ~mask, "mask": mask, "instruction": "Outline the square."})
    return env


def draw_through(env, points):
    return [env.step(pen_call(straight(a, b))) for a, b in itertools.pairwise(points)][-1][4]["score"]


@pytest.mark.parametrize(("gap_in_pen_widths", "closes"), [(0, True), (0.8, True), (1.5, False), (10, False)])
def test_small_gaps_close_and_an_open_curve_encloses_nothing(gap_in_pen_widths, closes):
    gap = (gap_in_pen_widths + 1) * 2 * PEN_RADIUS
    points = [(0.4 + gap, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75), (0.25, 0.25), (0.4, 0.25)]
    assert draw_through(square_task(), points) == (pytest.approx(1, abs=0.015) if closes else 0)


def test_flooding_and_framing_do_not_pay():
    env = square_task()
    for y in np.linspace(0, 1, 50):
        info = env.step(pen_call(straight((0, y), (1, y))))[4]
    assert info["score"] == 0
    assert draw_through(square_task(), [(0, 0), (1, 0), (1, 1), (0.002, 1), (0, 0)]) == pytest.approx(0.4, abs=0.01)


def test_undo_takes_back_pixels_and_reward_and_submit_ends():
    env = square_task()
    assert env.step(ToolCall("undo"))[4]["invalid"]
    draw_through(env, [(0.25, 0.25), (0.75, 0.25), (0.75, 0.75)])
    before, closing = env.observe()["canvas"], pen_call(straight((0.75, 0.75), (0.25, 0.25)))
    rewards = [env.step(call)[1] for call in (closing, ToolCall("undo")) * 3]
    assert rewards[0] > 0.6
    assert sum(rewards) == 0
    assert same(env.observe()["canvas"], before)
    _, _, terminated, _, info = env.step(ToolCall("submit"))
    assert (terminated, info["undos"], info["submit_step"]) == (True, 3, 100 * 10 / 64)


@pytest.mark.parametrize("env_id", [CIRCLE, APPLE])
def test_the_expert_finds_the_object_without_the_mask(env_id):
    env, blind = gym.make(env_id, size=128), gym.make(env_id, size=128)
    for task in range(40):
        env.reset(options={"task": task})
        blind.reset(options={**env.problem, "mask": 1 - env.problem["mask"]})
        assert env.expert() == blind.expert()
        env.step(np.full(13, 0.5))  # a stray dot, which it must undo
        assert play_expert(env) > 0.95


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cat").mkdir()
    mask = np.zeros((100, 200), np.uint8)
    mask[skimage.draw.disk((50, 30), 25)] = 255
    Image.fromarray(255 - mask).save(tmp_path / "cat" / "Image.JPG")
    Image.fromarray(mask).save(tmp_path / "cat" / "mask.png")
    (tmp_path / "cat" / "instruction.txt").write_text("Outline the café’s disc.\n", encoding="utf-8")  # noqa: RUF001
    (tmp_path / ".DS_Store").touch()
    return tmp_path


def problem_in(folder):
    env = gym.make(CIRCLE, tasks=folder)
    env.reset(options={"task": 0})
    return env.problem


def test_a_users_task_is_padded_not_cropped(folder):
    assert problem_in(folder)["mask"].sum() == pytest.approx(np.pi * (25 * 1.28) ** 2, rel=0.02)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_instructions_in_any_usual_encoding(folder, encoding):
    clean = problem_in(folder)
    (folder / "cat" / "instruction.txt").write_bytes(f"{clean['instruction']}\r\n".encode(encoding))
    assert same(problem_in(folder), clean)


def rim(mask):
    return scipy.ndimage.binary_dilation(mask, iterations=4) & (mask == 0)


def in_a_palette(labels):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, *[9] * 3 * 253, 224, 224, 192])
    return image


def with_one_clear_pixel(mask):
    pixels = np.dstack([mask] * 3 + [np.full_like(mask, 255)])
    pixels[0, 0] = 0
    return pixels


STYLES = {
    "0 and 1": lambda mask: mask // 255,
    "one bit": lambda mask: mask > 0,
    "one bit, black on white": lambda mask: mask == 0,
    "16 bits": lambda mask: (mask // 255).astype(np.uint16),
    "red on black": lambda mask: np.dstack([mask // 2, 0 * mask, 0 * mask]),
    "black on clear": lambda mask: np.dstack([0 * mask] * 3 + [mask]),
    "a photo cut out": lambda mask: np.dstack(
        [np.random.default_rng(0).integers(0, 256, (100, 200, 3), np.uint8), mask]
    ),
    "black on white": lambda mask: 255 - mask,
    "red on white": lambda mask: np.dstack([mask | 255, 255 - mask, 255 - mask]),
    "a void rim": lambda mask: mask // 255 + np.uint8(255) * rim(mask),
    "a palette with a void rim": lambda mask: in_a_palette(mask // 255 + 255 * rim(mask)),
    "that palette as colours": lambda mask: in_a_palette(mask // 255 + 255 * rim(mask)).convert("RGB"),
    "a trimap": lambda mask: (2 - mask // 255 + rim(mask)).astype(np.uint8),
    "one clear pixel": with_one_clear_pixel,
    "plt.imsave": lambda mask: matplotlib.colormaps["viridis"](mask, bytes=True),
    "labels 1 and 2": lambda mask: 1 + mask // 255,
    "parts 1 and 2": lambda mask: (mask // 255 * (1 + (np.arange(200) > 30))).astype(np.uint8),
    "a small part 1": lambda mask: (mask // 255 * (1 + (np.arange(200) > 16))).astype(np.uint8),
    "noise": lambda mask: mask | np.random.default_rng(0).integers(0, 2, mask.shape, np.uint8),
}


@pytest.mark.parametrize("style", STYLES)
def test_masks_as_tools_save_them(folder, style):
    clean, path = problem_in(folder), folder / "cat" / "mask.png"
    restyled = STYLES[style](np.array(Image.open(path)))
    (restyled if isinstance(restyled, Image.Image) else Image.fromarray(restyled)).save(path)
    assert same(problem_in(folder), clean)


@pytest.mark.parametrize("style", ["red on white", "black on white", "red on black"])
def test_masks_with_soft_edges_and_jpeg_noise(folder, style):
    clean, path = problem_in(folder), folder / "cat" / "mask.png"
    soft = scipy.ndimage.gaussian_filter(np.array(Image.open(path)), 1)
    path.unlink()
    Image.fromarray(STYLES[style](soft)).save(path.with_suffix(".jpg"), quality=60)
    assert (problem_in(folder)["mask"] != clean["mask"]).sum() < 0.03 * clean["mask"].sum()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.zeros((100, 200), np.uint8), "empty"),
        (np.ones((50, 50), np.uint8), "shape"),
        (np.arange(20_000).reshape(100, 200).astype(np.uint8) % 3, "two levels"),
        (
            np.repeat(np.uint8([0, 1, 0, 2, 0]), 40) * np.pad(np.ones((50, 1), np.uint8), ((25, 25), (0, 0))),
            "2 separate",
        ),
        (np.tile(np.repeat(np.uint8([0, 255]), [40, 160]), (100, 1)), "either part"),
        (None, "exactly one mask"),
    ],
)
def test_a_bad_mask_is_named(folder, mask, cause):
    path = folder / "cat" / "mask.png"
    path.unlink() if mask is None else Image.fromarray(mask).save(path)
    with pytest.raises(TaskError, match=f"cat.*{cause}"):
        problem_in(folder)


@pytest.mark.parametrize("style", ["white on black", "red on white", "black on white"])
def test_a_close_up_that_leaves_only_the_corners(style):
    inside = np.zeros((100, 100), np.uint8)
    inside[skimage.draw.disk((50, 50), 60, shape=inside.shape)] = 255
    saved = inside if style == "white on black" else STYLES[style](inside)
    assert np.array_equal(load_mask(saved), inside > 0)
