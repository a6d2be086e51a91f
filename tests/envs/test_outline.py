import itertools

import gymnasium as gym
import matplotlib
import numpy as np
import pytest
import scipy.ndimage
import skimage.draw
from helpers import mean_score, play_expert, same
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from sketchenv import ToolCall
from sketchenv.canvas.masks import load_mask
from sketchenv.core.task_files import TaskError
from sketchenv.envs.easel.ink import PEN_RADIUS, pen_call, straight
from sketchenv.envs.easel.outline import trace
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
        blind.reset(options={"task": task})
        blind.problem = {name: value for name, value in env.problem.items() if name != "mask"}
        assert env.expert() == blind.expert()
        blind.reset(options=env.problem)  # as a replay does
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
        (np.full((100, 200), 255, np.uint8), "one colour all over"),
        (255 - 2 * np.eye(100, 200, dtype=np.uint8), "one colour all over"),
        (np.ones((100, 200), bool), "one colour all over"),
        (np.full((100, 200, 4), (200, 30, 30, 255), np.uint8), "one colour all over"),
        (np.full((100, 200, 4), (255, 255, 255, 0), np.uint8), "one colour all over"),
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


def test_a_recorded_problem_opens_even_if_its_mask_covers_the_page():
    env = square_task()
    env.reset(options={**env.problem, "mask": np.ones((256, 256), np.uint8)})
    assert env.problem["mask"].all()


def disc(x, y, radius):
    return np.hypot(*(np.mgrid[:256, :256] - np.reshape([y, x], (2, 1, 1)))) < radius


def save_task(folder, image, mask, image_orientation=1, mask_orientation=1):
    (folder / "it").mkdir(exist_ok=True)
    for pixels, name, orientation in ((image, "image.jpg", image_orientation), (mask, "mask.png", mask_orientation)):
        exif = Image.Exif()
        if orientation != 1:
            exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(pixels).save(folder / "it" / name, exif=exif)
    (folder / "it" / "instruction.txt").write_text("Outline it.")


def photo_of(mask, contrast=60):
    return np.random.default_rng(0).normal(150 - contrast * mask, 15).clip(0, 255).astype(np.uint8)


def shown(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("height", [256, 180])
def test_a_turned_photo_takes_only_a_mask_that_turns_with_it(tmp_path, orientation, height):
    stored = disc(60, 40, 30)[:height]
    save_task(tmp_path, shown(photo_of(stored), orientation), shown(stored, orientation))
    right = problem_in(tmp_path)["mask"]
    for mask, tag in ((stored, orientation), (shown(stored, orientation), 1)):
        save_task(tmp_path, photo_of(stored), mask, orientation, tag)
        assert np.array_equal(problem_in(tmp_path)["mask"], right)
    save_task(tmp_path, photo_of(stored), stored, orientation)
    with pytest.raises(TaskError, match=f"EXIF orientation, {orientation}.*unturned"):
        problem_in(tmp_path)


def test_a_mask_that_could_lie_either_way_is_refused_unless_both_are_the_same(tmp_path):
    save_task(tmp_path, photo_of(disc(60, 40, 30) | disc(195, 215, 30)), disc(60, 40, 30), 3)
    with pytest.raises(TaskError, match="may have been drawn"):
        problem_in(tmp_path)
    central = disc(127.5, 127.5, 50)
    save_task(tmp_path, photo_of(central, contrast=0), central, 3)
    assert np.array_equal(problem_in(tmp_path)["mask"], central)


SHAPES = {  # each with the least score that its teacher may have
    "a ring": (disc(128, 128, 100) & ~disc(128, 128, 60), 0.98),
    "two parts": (disc(60, 60, 40) | disc(190, 170, 55), 0.98),
    "an island in a hole": (disc(128, 128, 120) & ~disc(128, 128, 85) | disc(128, 128, 35), 0.98),
    "holes of every size": (disc(128, 128, 110) & ~(disc(90, 90, 20) | disc(160, 100, 9) | disc(130, 180, 30)), 0.98),
    "off the edge": (disc(0, 128, 100) & ~disc(45, 128, 22), 0.98),
    "twelve parts": (np.any([disc(35 + 60 * x, 45 + 80 * y, 20) for x, y in np.ndindex(4, 3)], axis=0), 0.96),
    "thinner than the ink": (disc(128, 0, 150) & ~disc(128, 0, 141), 0.65),
}


@pytest.mark.parametrize("env_id", [CIRCLE, APPLE])
@pytest.mark.parametrize("shape", SHAPES)
def test_on_a_users_task_the_teacher_follows_the_mask(tmp_path, env_id, shape):
    mask, least = SHAPES[shape]
    save_task(tmp_path, photo_of(mask, contrast=0), mask)
    from_folder, from_options = gym.make(env_id, tasks=tmp_path), gym.make(env_id)
    from_folder.reset()
    while strokes := from_folder.expert_actions():
        from_folder.step(strokes[-1])
    assert from_folder.metrics["score"] > least
    from_options.reset(options=from_folder.problem)
    assert play_expert(from_options) > least


def test_with_few_strokes_the_largest_parts_come_first():
    assert len(trace(disc(128, 128, 60))) == 16
    assert trace(np.zeros((64, 64))) == []
    curves = trace(disc(30, 30, 15) | disc(170, 170, 60), most=5)
    assert len(curves) == 5
    assert np.min(curves) > 0.3


@pytest.mark.parametrize(
    ("env_id", "level", "score"),
    [(CIRCLE, 3, 0.82), (CIRCLE, 6, 0.59), (APPLE, 2, 0.67), (APPLE, 3, 0.64), (APPLE, 6, 0.63)],
)
def test_what_the_shortcut_scores(env_id, level, score):
    assert mean_score(gym.make(env_id, level=level, split="test"), "shortcut") == pytest.approx(score, abs=0.015)


@pytest.mark.parametrize("env_id", [CIRCLE, APPLE])
@pytest.mark.parametrize("level", [3, 6])
def test_the_shortcut_reads_no_mask_and_only_in_a_crowd_the_instruction(env_id, level):
    env = gym.make(env_id, level=level)
    env.reset(options={"task": 0})
    first = next(env.baselines.controls["shortcut"](env, 0))
    env.reset(options={**env.problem, "mask": 1 - env.problem["mask"]} | ({"instruction": "?"} if level == 3 else {}))
    assert next(env.baselines.controls["shortcut"](env, 0)) == first
