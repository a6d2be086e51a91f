"""What a zoom shows, and `sketches="uninked"`."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import TESTS, id_of, same
from model_server import serving
from PIL import Image
from scipy.ndimage import binary_dilation

from sketchenv.canvas.raster import draw_stroke
from sketchenv.canvas.shapes import Drawing, Gradient
from sketchenv.canvas.view import View
from sketchenv.chat.messages import pictures_in, text_of
from sketchenv.envs import SUITES
from sketchenv.envs.easel.maze_layout import WALL_COLOUR
from sketchenv.envs.easel.page import PEN_COLOUR, visible_stroke
from sketchenv.envs.sketchpad.sketches import RED
from sketchenv.evaluation import evaluate
from sketchenv.session import Session
from sketchenv.tools import InvalidCall, ToolCall
from sketchenv.wrappers import ChatWrapper
from sketchenv.wrappers.ticks import ACROSS, DOWN, MARGIN, cell_ticks, coordinate_ticks
from sketchenv.wrappers.views import view_of

PAINTING, OUTLINE, MAZE, WORDS = map(id_of, ("Spatial", "CircleOutline", "Maze", "Handwriting"))
NAVIGATION, TILING = SUITES["visuothink"]
WHOLE, BOX = [0, 0, 1000, 1000], [250, 125, 750, 500]
LINE = {"start": [300, 200], "control": [400, 300], "end": [500, 400]}
BRUSH = {"radius": [100, 100], "opacity": [1000, 1000], "color": [255, 0, 0]}


def begun(env_id, steps=0, **options):
    env = gym.make(env_id, split="test", **options)
    env.reset(options={"task": 1})
    for _ in range(steps):
        env.step(env.expert(effort=0.02))
    return env


def inside(picture):
    return np.asarray(picture)[MARGIN:-MARGIN, MARGIN:-MARGIN]


def error_of(view, part):
    """The mean difference between a part of a picture and its view, shrunk back."""
    shrunk = Image.fromarray(view).resize(part.shape[1::-1], Image.Resampling.BOX)
    return np.abs(np.asarray(shrunk, float) - part).mean()


def zoom(box):
    return json.dumps({"tool": "zoom", "box": box})


def magenta(picture):
    red, green, blue = np.moveaxis(np.asarray(picture, int), 2, 0)
    return (red > 170) & (blue > 170) & (green < 90)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        (PAINTING, {"size": (96, 160)}),
        (OUTLINE, {}),
        (MAZE, {}),
        (WORDS, {"level": 1}),
        (WORDS, {"level": 5}),
        (NAVIGATION, {"level": 6}),
        (TILING, {}),
        (TILING, {"preset": "paper", "level": 3}),
    ],
)
def test_a_view_shrinks_back_to_its_part_of_the_canvas(env_id, options):
    env = begun(env_id, 2, **options)
    before, (height, width) = env.observe(), env.shape
    for box in (WHOLE, BOX, [500, 0, 1000, 1000]):
        left, top, right, bottom = np.multiply(box, (width, height, width, height)) // 1000
        view = View(env.shape, np.divide(box, 1000))
        env.draw_view(view)
        assert error_of(view.pixels, before["canvas"][top:bottom, left:right]) < 2
    assert same(env.observe(), before)


@pytest.mark.parametrize("shape", [(64, 64), (48, 160), (160, 48)])
def test_shapes_and_strokes_fall_where_they_do_in_the_whole_picture(shape):
    whole, view = Drawing(*shape), View(shape, (0.25, 0.125, 0.75, 0.875))
    for drawing in (whole, view):
        drawing.ellipse(0.5, 0.5, 0.2, 0.1, Gradient((255, 0, 0), (0, 0, 255), (0.4, 0.5), (0.6, 0.5)), turn=1)
        drawing.line([(0.3, 0.4), (0.7, 0.55)], 0.04, (0, 0, 0))
    canvas = whole.pixels
    for stroke in np.random.default_rng(0).random((6, 13)) * [*[1] * 6, 0.3, 1, 0.3, 1, 1, 1, 1]:
        canvas = draw_stroke(canvas, stroke)
        view.stroke(stroke)
    height, width = shape
    assert error_of(view.pixels, canvas[height // 8 : -height // 8, width // 4 : -width // 4]) < 1


@pytest.mark.parametrize("env_id", [PAINTING, MAZE, WORDS, NAVIGATION, TILING])
def test_edges_stay_sharp_at_the_closest_zoom(env_id):
    env = begun(env_id, 2)
    canvas = env.observe()["canvas"].astype(int)
    jumps = np.abs(np.diff(canvas, axis=1)).sum(2)[8:-8, 8:-8]
    y, x = (np.add(np.unravel_index(jumps.argmax(), jumps.shape), (8.5, 9)) / env.shape).tolist()
    view = View(env.shape, (x - 0.005, y - 0.005, x + 0.005, y + 0.005))
    env.draw_view(view)
    assert view.shape == (896, 896)
    assert np.abs(np.diff(view.pixels.astype(int), axis=1)).sum(2).max() > jumps.max() / 3  # enlarging leaves a 200th


def test_a_stroke_that_looks_clear_of_the_walls_is_clear_of_them():
    env, rng, verdicts = begun(MAZE), np.random.default_rng(0), []
    start, pixel = env.snapshot(), 1 / env.shape[0]
    path = np.array(env.expert_actions()[0][:6], float)
    for _ in range(6):  # find a bent stroke that just passes, and one that just fails
        bend, clear, blocked = rng.normal(0, 0.2, 6) * [0, 0, 1, 1, 0.2, 0.2], 0, 1
        for _ in range(14):
            env.restore(start)
            share = (clear + blocked) / 2
            is_refused = env.step(np.pad(path + share * bend, (0, 7)))[4]["invalid"]
            clear, blocked = (clear, share) if is_refused else (share, blocked)
        env.restore(start)
        assert env.step(np.pad(path + blocked * bend, (0, 7)))[4]["invalid"]
        x, y = env.state.goal.contact / 1000
        box = np.clip([x - 2 * pixel, y - 2 * pixel, x + 2 * pixel, y + 2 * pixel], 0, 1)
        walls, ink = View(env.shape, box), View(env.shape, box)
        env.draw_background(walls)
        ink.stroke(visible_stroke(env.state, (path + blocked * bend).astype(np.float32)))
        verdicts.append(
            ((walls.pixels == WALL_COLOUR).all(2) & binary_dilation((ink.pixels < 255).any(2))).any()
        )  # no gap
    assert all(verdicts)


@pytest.mark.parametrize("box", [WHOLE, BOX, [990, 990, 1000, 1000], [333, 0, 343, 1000], [0, 7, 1000, 17]])
@pytest.mark.parametrize("shape", [(256, 256), (16, 2048), (2048, 2048)])
def test_ticks_are_in_the_box_and_far_enough_apart_to_read(shape, box):
    view = View(shape, np.divide(box, 1000))
    view.enlarge(np.zeros((*shape, 3), np.uint8))
    assert max(view.shape) <= max(896, *shape)
    for axis in (ACROSS, DOWN):
        first, last = box[axis::2]
        ticks = sorted(tick for tick in coordinate_ticks(view, axis) if tick.label)
        assert ticks
        assert all(np.diff([tick.pixel for tick in ticks]) > 60)
        for tick in ticks:
            assert first <= int(tick.label) <= last
            assert tick.pixel == pytest.approx((int(tick.label) - first) / (last - first) * view.shape[1 - axis], abs=1)


def test_the_ring_and_a_tick_are_at_the_end_of_the_last_stroke_on_the_page():
    env = begun(WORDS)
    assert "tip" not in view_of(env, BOX)[0]
    for call in (ToolCall("brush_stroke", LINE), ToolCall("brush_stroke", LINE | {"end": [900, 900]})):
        env.step(call)
    caption, picture = view_of(env, BOX)
    assert "[900, 900], outside" in caption
    assert not magenta(picture).any()
    env.step(ToolCall("undo"))
    caption, picture = view_of(env, BOX)
    assert f"{BOX}" in caption
    assert "[500, 400]" in caption
    y, x = np.argwhere(magenta(inside(picture))).mean(0) + 0.5
    assert (x, y) == pytest.approx((250 * 896 / 500, 275 * 896 / 500), abs=1)
    assert inside(picture)[int(y), int(x)].tolist() == list(PEN_COLOUR)
    assert picture[MARGIN - 2, MARGIN + 448].max() == 255  # the tip's tick, over that of 500
    assert picture[MARGIN - 2, MARGIN + round(50 * 896 / 500)].max() == 0  # that of 300


def test_the_walker_is_under_the_number_of_its_column_and_beside_that_of_its_row():
    env = begun(NAVIGATION, 3, level=20)
    x, y = (round(1000 * share) for share in env.centre_of(*env.position))
    box = np.clip([x - 70, y - 130, x + 110, y + 40], 0, 1000)
    is_walker = (inside(view_of(env, box.tolist())[-1]) == (30, 100, 230)).all(2)
    for axis, middle in enumerate(np.argwhere(is_walker).mean(0)[::-1]):
        ticks = cell_ticks(View(env.shape, box / 1000), axis, env.surface().grid)
        assert min(ticks, key=lambda tick: abs(tick.pixel - middle)).label == str(env.position[axis])


def test_a_painting_shows_its_reference_and_keeps_its_strokes_through_snapshots_and_replays():
    env = begun(PAINTING)
    session = Session(env, chat={})
    for move in (ToolCall("brush_stroke", LINE | BRUSH), "no call", env.action_space.sample()):
        session.play(move)
    shown, snapshot = view_of(env, BOX), pickle.loads(pickle.dumps(env.snapshot()))
    assert shown[1::2] == ["Reference:", "Canvas:"]
    assert error_of(inside(shown[2]), env.problem["reference"][16:64, 32:96]) < 2
    session.play(ToolCall(stop=True))
    *_, replayed = session.episode.replay()
    other = begun(PAINTING, 1)
    other.restore(snapshot)
    for each in (env, replayed, other, copy.deepcopy(other)):
        assert same(view_of(each, BOX)[-1], shown[-1])
    other.reset(seed=0)
    assert inside(view_of(other, BOX)[-1]).min() == 255


def test_a_painting_that_a_batch_made_is_shown_from_its_pixels():
    envs = gym.make_vec(PAINTING, 1)
    envs.reset(seed=0)
    canvas = envs.step(np.linspace(0.3, 0.7, 13, dtype=np.float32)[None])[0]["canvas"][0]
    with envs.single(0) as env:
        assert error_of(inside(view_of(env, WHOLE)[-1]), canvas) < 0.5 < 255 - canvas.mean()


def test_an_env_of_ones_own_can_be_zoomed_and_has_no_ink(monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent / "examples")
    env = begun("new_env:LargerDisc-v0")
    assert error_of(inside(view_of(env, WHOLE)[-1]), env.unwrapped.observe()["canvas"]) < 1
    with pytest.raises(InvalidCall, match="at least 10"):
        view_of(env, [5, 5, 5, 5])
    with pytest.raises(ValueError, match="no strokes"):
        view_of(env, WHOLE, is_inked=False)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"upscale": 8}, [(1024, 1024)] * 2 + [(1024, 800)] * 2),
        ({"upscale": 2, "images": "joined"}, [(2 * 256 + 2 * 1024 + 12, 800)]),
        ({"upscale": 2, "blind": True}, [(256, 256)] * 2 + [(1024, 800)] * 2),
        ({"upscale": 2, "sketches": "blank"}, [(256, 256)] * 3 + [(1024, 800)] * 2),
        ({"sketches": "none"}, [(128, 128)] * 2),
    ],
)
def test_views_follow_the_other_options(options, sizes):
    chat = ChatWrapper(begun(PAINTING), zoom=True, **options)
    chat.begin()
    pictures = pictures_in(chat.step(zoom(BOX))[0][-1:])
    assert [picture.size for picture in pictures] == sizes
    assert (np.min(pictures[-1]) == 255) == any(key in options for key in ("blind", "sketches"))


@pytest.mark.parametrize(
    ("env_id", "options"), [(PAINTING, {}), (OUTLINE, {"actions": "pen"}), (MAZE, {}), (WORDS, {})]
)
def test_uninked_pictures_and_views_are_the_same_whatever_was_drawn(env_id, options):
    chat = ChatWrapper(begun(env_id, **options), zoom=True, sketches="uninked", history=0)
    chat.begin()
    untouched, canvas = chat.step(zoom(WHOLE))[0][-1], chat.unwrapped.observe()["canvas"]
    drawn_on = chat.step(f"{chat.unwrapped.expert(effort=0.02)}\n{zoom(WHOLE)}")[0][-1]
    assert not same(chat.unwrapped.observe()["canvas"], canvas)
    assert pictures_in([drawn_on]) == pictures_in([untouched])
    assert len(pictures_in([drawn_on])) == (4 if env_id == PAINTING else 2)
    assert "hidden from you" in text_of(drawn_on)
    assert "magenta" not in text_of(drawn_on)


def test_an_uninked_pad_keeps_its_zoom_and_figures():
    env = begun(id_of("Geometry"), pad="tools")
    first, second = list(env.problem["figure"]["points"])[:2]
    figure = str(ToolCall("add_midpoint", {"line": first + second, "new_name": "Z"}))
    mark, closer = str(ToolCall("brush_stroke", LINE)), zoom([50, 50, 950, 950])

    def last_picture(replies, sketches):
        chat = ChatWrapper(copy.deepcopy(env), sketches=sketches)
        chat.begin()
        return np.asarray(pictures_in([chat.step(reply)[0] for reply in replies][-1])[-1])

    unmarked = last_picture([figure, closer], "shown")
    assert same(last_picture([figure, mark, closer, mark], "uninked"), unmarked)
    assert not same(last_picture([closer], "uninked"), unmarked)
    assert (last_picture([figure, closer, mark], "shown") == RED).all(2).sum() > (unmarked == RED).all(2).sum()


@pytest.mark.parametrize(
    ("env_id", "method"),
    [(NAVIGATION, "interleaved"), (TILING, "interleaved"), (id_of("Parity"), "interleaved"), (MAZE, "cot")],
)
def test_uninked_is_refused_where_it_would_hide_nothing(tmp_path, env_id, method):
    settings = {"method": method, "chat": {"sketches": "uninked"}}
    with serving(lambda request: "") as server, pytest.raises(ValueError, match="sketches=uninked"):
        evaluate(env_id, "openai:m", tmp_path / "run", limit=1, model={"base_url": server.url}, **settings)
    assert not (tmp_path / "run").exists()
