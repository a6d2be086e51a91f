import collections
import functools
import io
from xml.etree import ElementTree

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import actions_for, id_of, run_python
from PIL import Image, ImageSequence

from sketchenv import ToolCall, draw_stroke
from sketchenv.canvas.enlarge import enlarged_image
from sketchenv.core.baselines import play_expert
from sketchenv.envs import SUITES
from sketchenv.records.export import writer_for, writer_for_all
from sketchenv.records.redrawing import last_moment
from sketchenv.session import Session


def episode_of(name, moves, reset=None, **options):
    env = gym.make(id_of(name), split="test", **options)
    env.reset(options=reset or {"task": 1})
    return Session(env).play_out(moves(env))


def by_expert(env):
    return play_expert(env, 0, 0.1)


def at_random(env):
    return actions_for(env, env.budget)


def with_mistakes(env):
    """Refused calls, an undo, and an end before the budget's."""
    strokes = actions_for(env, 3)
    return [
        strokes[0],
        ToolCall("brush_stroke"),
        strokes[1] * 3 - 1,
        ToolCall("undo"),
        env.expert(),
        ToolCall(stop=True),
    ]


def half_done():
    rng = np.random.default_rng(0)
    return {name: rng.integers(0, 256, (3, 3, 3), np.uint8) for name in ("reference", "canvas")}


EPISODES = {
    "expert": lambda: episode_of("Natural", by_expert),
    "random": lambda: episode_of("Natural", at_random, size=(90, 150), budget=40),
    "mistakes": lambda: episode_of("Programmatic", with_mistakes, half_done()),
    "ink": lambda: episode_of("CircleOutline", with_mistakes),
}


def written(episode, path, size=None):
    writer_for(path, size)(episode)
    return path


def last_canvas(episode):
    return collections.deque(episode.frames(), maxlen=1)[0]


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


def in_chromium(page, svg, shape):
    page.set_viewport_size({"width": shape[1], "height": shape[0]})
    page.goto(svg.as_uri())
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


@pytest.mark.parametrize("name", EPISODES)
def test_chromium_draws_the_svg_as_we_draw_the_strokes(page, tmp_path, name):
    episode = EPISODES[name]()
    canvas, svg = last_canvas(episode), written(episode, tmp_path / "a.svg")
    paths = ElementTree.parse(svg).findall("{*}path")
    assert len(paths) == {"expert": 128, "random": 40, "mistakes": 3, "ink": 2}[name]
    assert gap(in_chromium(page, svg, canvas.shape), canvas) < 3

    large = np.array(Image.open(written(episode, tmp_path / "a.png", 4 * max(canvas.shape))))
    assert gap(in_chromium(page, written(episode, svg, max(large.shape)), large.shape), large) < 3


def test_an_outline_holds_just_what_the_brush_sweeps(page, tmp_path, rng):
    strokes = rng.random((24, 13))
    strokes[:6, 4:6] = strokes[:6, :2]  # hairpins
    strokes[6:10, 2:6] = np.tile(strokes[6:10, :2], 2)  # dots
    strokes[10:16, 2:6] = np.tile(strokes[10:16, :2], 2) + rng.normal(0, 0.05, (6, 4))  # shorter than they widen
    strokes[16:20, :10] = strokes[16:20, :10].round()
    strokes[:, [7, 9]], strokes[:, 10:] = 0.5, 0  # an overlap would show
    for stroke in strokes:
        episode = episode_of("Programmatic", lambda env, stroke=stroke: [stroke])
        shown = in_chromium(page, written(episode, tmp_path / "a.svg"), (64, 64))
        assert np.abs(np.array(shown, int) - last_canvas(episode)).max() < 48  # of 128, at the rim


@pytest.mark.parametrize("name", EPISODES)
def test_an_enlargement_shrinks_back_to_the_canvas(tmp_path, name):
    episode = EPISODES[name]()
    canvas = last_canvas(episode)
    assert np.array_equal(Image.open(written(episode, tmp_path / "a.png", max(canvas.shape))), canvas)
    assert gap(Image.open(written(episode, tmp_path / "a.png", 5 * max(canvas.shape))).reduce(5), canvas) < 1


@pytest.mark.parametrize("env_id", SUITES["easel"] + SUITES["easel-semantic"])
def test_the_strokes_over_the_background_are_the_canvas(env_id):
    episode = episode_of(env_id.split("-")[1], lambda env: (env.expert(effort=0.05) for _ in range(2)))
    env, strokes = last_moment(episode)
    assert len(strokes) == 2
    assert np.array_equal(functools.reduce(draw_stroke, strokes, env.background()), last_canvas(episode))


def test_bands_give_the_rasterizers_pixels_and_a_hairline_grows_too(rng):
    strokes, white = rng.random((12, 13), np.float32), np.full((20, 30, 3), 255, np.uint8)
    strokes[:3, 6:9:2] = 0
    expected = np.full((600, 900, 3), 255, np.uint8)
    for stroke in strokes.copy():
        stroke[6:9:2] = (30 * (0.5 + 4.5 * stroke[6:9:2]) - 0.5) / 149.5
        expected = draw_stroke(expected, stroke)
    assert gap(enlarged_image(white, strokes, (600, 900)), expected) < 1e-3


@pytest.mark.parametrize(("name", "size"), [("mistakes", None), ("mistakes", 200), ("ink", 640), ("ink", 64)])
def test_a_gifs_frames_are_the_pictures_so_far(tmp_path, name, size):
    episode = EPISODES[name]()
    with Image.open(written(episode, tmp_path / "a.gif", size)) as gif:
        assert (gif.n_frames, gif.info["loop"]) == (len(episode.steps) + 1, 0)
        for count, frame in enumerate(ImageSequence.Iterator(gif)):
            so_far = episode.model_copy(update={"steps": episode.steps[:count]})
            assert gap(frame.convert("RGB"), Image.open(written(so_far, tmp_path / "a.png", size))) < 5
        assert frame.info["duration"] == 2000


def test_an_mp4_runs_from_white_to_the_painting(tmp_path):
    episode = episode_of("Spatial", by_expert, size=(45, 71), budget=6)
    reader = imageio_ffmpeg.read_frames(str(written(episode, tmp_path / "-a b.mp4", 355)))
    about, *frames = reader
    first, last = (np.frombuffer(frames[index], np.uint8).reshape(224, 354, 3) for index in (0, -1))
    assert (about["codec"], about["duration"]) == ("h264", pytest.approx(7 * 0.5 + 2, abs=0.1))
    assert first.min() > 250
    assert gap(last, np.array(Image.open(written(episode, tmp_path / "a.png", 355)))[:224, :354]) < 3


def test_a_grid_is_scaled_and_has_no_svg(tmp_path):
    episode = episode_of("Navigation", by_expert)
    canvas = last_canvas(episode)
    doubled = Image.open(written(episode, tmp_path / "a.png", 2 * len(canvas)))
    assert np.array_equal(np.array(doubled)[::2, ::2], canvas)
    with pytest.raises(ValueError, match="not made of strokes"):
        writer_for_all([tmp_path / "b.svg", tmp_path / "b.gif"])(episode)
    assert [path.name for path in tmp_path.glob("b.*")] == ["b.gif"]


def test_memory_grows_neither_with_the_strokes_nor_past_the_picture(tmp_path):
    strokes = np.random.default_rng(0).random((5000, 13)) * [*[0.1] * 6, 0.1, 1, 0.1, 1, 1, 1, 1]
    strokes[:, :6] += np.tile(np.random.default_rng(1).random((5000, 2)), 3)
    episode_of("Natural", lambda env: strokes, size=256, budget=5000).save(tmp_path / "a.jsonl")
    code = f"""from pathlib import Path
from sketchenv import Episode
from sketchenv.records.export import writer_for
episode, folder = Episode.load({str(tmp_path / "a.jsonl")!r}), Path({str(tmp_path)!r})
for name, size in [("a.png", 257), ("a.gif", 512), ("a.png", 4096)]:
    writer_for(folder / name, size)(episode)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    at_first, *megabytes = (int(peak) / 1000 for peak in run_python(code).stdout.split())
    assert megabytes[0] - at_first < 30
    assert megabytes[1] - at_first < 4096**2 * 4 / 1e6 + 50
    assert Image.open(tmp_path / "a.gif").n_frames == 200
