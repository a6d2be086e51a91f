"""Pictures as answers. They are drawn with Pillow, and never by the envs' own pen."""

import itertools
import runpy
from pathlib import Path
from random import Random
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy.spatial import KDTree

from sketchenv import Reply
from sketchenv.agents.llm import PlanningAgent
from sketchenv.envs.easel.drawn_answers.fitting import fit_lines, fit_strokes
from sketchenv.envs.easel.drawn_answers.sheet import Sheet, new_lines
from sketchenv.envs.easel.ink import pen_call, straight
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.runs.folder import RunFolder
from sketchenv.session import Session
from sketchenv.tools import InvalidCall, ToolCall
from sketchenv.wrappers import ChatWrapper

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "drawn_answers.py")))
CIRCLE, APPLE, WORDS, MAZE = "Easel-CircleOutline-v0", "Easel-AppleOutline-v0", "Easel-Handwriting-v1", "Easel-Maze-v1"
RED, BLACK, WHITE = (210, 0, 0), (0, 0, 0), (255, 255, 255)
PEN = 1 / 40


class Task:
    """A conversation that has just begun, and the expert's answer to it."""

    def __init__(self, env_id, task=5, **options):
        self.chat = ChatWrapper(gym.make(env_id, **options))
        self.env = self.chat.unwrapped
        self.chat.reset(options={"task": task})
        self.paths, self.best = bench.expert_paths(self.env), self.env.metrics["score"]
        self.chat.reset(options={"task": task})
        self.page = self.env.observe()["canvas"]

    def play(self, picture):
        return self.chat.step(Reply(images=[picture]))[4]

    def score_of(self, picture):
        info = self.play(picture)
        assert not info["invalid"], info["feedback"]
        assert self.env.running, "a step is left for submit"
        return self.chat.step(bench.SUBMIT)[4]["score"]


def points_of(calls):
    times = np.linspace(0, 1, 300)[:, None]
    curves = (np.array([call.arguments[name] for name in ("start", "control", "end")]) for call in calls)
    return np.vstack([(1 - times) ** 2 * a + 2 * times * (1 - times) * b + times**2 * c for a, b, c in curves])


def furthest_apart(first, second):
    return max(KDTree(first).query(second)[0].max(), KDTree(second).query(first)[0].max())


@pytest.mark.parametrize(
    ("env_id", "level", "distortion"),
    [
        (CIRCLE, 1, "page's colour"),
        (CIRCLE, 6, "black"),
        (APPLE, 3, "all"),
        (WORDS, 1, "hairline"),
        (WORDS, 3, "all"),
        (WORDS, 5, "all"),
        ("Easel-SimpleMaze-v1", 3, "thick"),
        (MAZE, 1, "all"),
        (MAZE, 3, "black"),
        (MAZE, 5, "all"),
    ],
)
def test_the_experts_score_survives(env_id, level, distortion):
    task = Task(env_id, level=level)
    assert task.score_of(bench.distorted(task.env, task.paths, distortion, Random(0))) >= 0.95 * task.best > 0.9


def test_a_wobbly_hairline_keeps_the_wider_pen_off_the_walls():
    task = Task(MAZE)
    assert task.score_of(bench.draw(task.page, task.paths, 0.001, BLACK, wobble=0.015)) == 1
    strokes = task.env.rounded_paths()
    assert np.abs(np.subtract(strokes[0][:2], 1000 * task.paths[0, 0])).max() < 22, "it begins on the green dot"


def test_a_page_that_is_slightly_turned_is_straightened():
    task = Task(MAZE)
    assert task.score_of(bench.draw(task.page, task.paths, PEN, RED).rotate(0.7, Image.Resampling.BICUBIC)) == 1


@pytest.mark.parametrize("colour", [RED, BLACK])
def test_moved_walls_gain_nothing(colour):
    task = Task(MAZE)
    shortcut = np.array([straight(task.paths[0, 0], task.paths[-1, 2])])
    opened = np.array(bench.draw(task.page, shortcut, 0.07, WHITE))
    moved = np.array(bench.draw(opened, [np.array(straight((0.05, 0.86), (0.25, 0.86)))], 0.014, (35, 35, 40)))
    info = task.play(bench.draw(moved, shortcut, PEN, colour))
    assert "touches a wall" in info["feedback"]
    assert info["wall_hits"] == 1
    assert info["score"] < 0.1


@pytest.mark.parametrize("env_id", [MAZE, CIRCLE])
def test_only_new_ink_is_played(env_id):
    task = Task(env_id)
    half = len(task.paths) // 2
    for path in task.paths[:half]:
        task.env.step(pen_call(path))
    inked = task.env.observe()["canvas"]
    assert "no new ink" in task.play(Image.fromarray(inked))["feedback"]
    assert task.score_of(bench.draw(inked, task.paths[half:], PEN / 2, RED)) > 0.98
    new_ends = np.reshape(task.env.paths()[half:], (-1, 3, 2))[:, ::2].reshape(-1, 2)
    wanted = points_of(map(pen_call, task.paths[half:])) / 1000
    assert KDTree(wanted).query(new_ends)[0].max() < 2 * PEN


def test_a_filled_region_stands_for_its_edge():
    task = Task(APPLE)
    picture = Image.fromarray(task.page).resize((1024, 1024))
    ImageDraw.Draw(picture, "RGBA").polygon((1024 * task.paths[:, 0]).ravel().tolist(), (0, 0, 255, 120))
    assert task.score_of(picture) > 0.95


def test_a_loop_closes_in_the_steps_that_are_left():
    task = Task(CIRCLE, budget=17)
    for _ in range(12):
        task.env.step(ToolCall(error="wasted"))
    assert task.score_of(bench.draw(task.page, task.paths, PEN)) > 0.95


def test_a_picture_always_gives_the_same_strokes():
    task = Task(MAZE)
    pixels = np.array(bench.distorted(task.env, task.paths, "all", Random(1)))
    assert task.env.dialogue.read_picture(task.env, pixels) == task.env.dialogue.read_picture(task.env, pixels)


def noise(task):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))


@pytest.mark.parametrize(
    ("env_id", "make", "cause"),
    [
        (MAZE, lambda task: Image.fromarray(Task(MAZE, task=6).page), "cannot be aligned"),
        (APPLE, lambda task: ImageOps.mirror(bench.draw(task.page, task.paths, PEN)), "mirrored"),
        (CIRCLE, noise, "cannot be aligned"),
        (WORDS, noise, "cannot be aligned"),
        (WORDS, lambda task: Image.new("RGB", (512, 512), "white"), "blank"),
        (CIRCLE, lambda task: Image.new("RGB", (512, 512), "black"), "blank"),
        (CIRCLE, lambda task: bench.distorted(task.env, [], "all", Random(0)), "no new ink"),
        (MAZE, lambda task: Image.new("RGB", (4, 4)), "only 4 by 4"),
        (MAZE, lambda task: Image.new("RGB", (4000, 40)), "the page is square"),
    ],
)
def test_a_picture_is_refused_with_the_cause(env_id, make, cause):
    task = Task(env_id)
    info = task.play(make(task))
    assert info["invalid"]
    assert cause in info["feedback"]
    assert (task.env.steps, task.env.paths()) == (1, [])


DRAWER = """
from PIL import Image, ImageDraw
from sketchenv import Reply


class Drawer:
    chat = True

    def reset(self, chat, seed):
        self.env = chat.unwrapped

    def act(self, messages):
        picture = Image.fromarray(self.env.observe()["canvas"]).resize((400, 400))
        if self.env.steps == 0:
            return Reply(text="Nothing yet.", images=[picture])
        if self.env.steps == 1:
            ImageDraw.Draw(picture).arc((20, 20, 380, 380), 0, 180, "black", 5)
            return Reply(images=[Image.new("RGB", (9, 9)), picture])
        ImageDraw.Draw(picture).arc((20, 20, 380, 380), 180, 360, "black", 5)
        return Reply(text='{"tool": "submit"}', images=[picture])
"""


def untimed(episode):
    return [step.model_copy(update={"seconds": 0}) for step in episode.steps]


def test_a_run_of_pictures_resumes_and_regrades(tmp_path, monkeypatch):
    (tmp_path / "drawer.py").write_text(DRAWER)
    monkeypatch.syspath_prepend(tmp_path)

    def run():
        evaluate(CIRCLE, "drawer:Drawer", tmp_path / "run", limit=1)
        return RunFolder(tmp_path / "run").episode(CIRCLE, 0)

    whole = run()
    assert [(bool(turn.reply.picture), turn.steps[-1].invalid) for turn in whole.turns] == [(1, 1), (1, 0), (1, 0)]
    assert whole.metrics["score"] > 0
    assert regrade(tmp_path / "run", tmp_path / "again")[1] == []
    assert RunFolder(tmp_path / "again").episode(CIRCLE, 0) == whole
    [file] = tmp_path.glob("run/episodes/*/0.jsonl")
    file.write_bytes(b"".join(file.read_bytes().splitlines(True)[:-2]))
    assert untimed(run()) == untimed(whole)


def test_a_plan_that_is_a_picture_goes_on_after_a_kill():
    task = Task(MAZE, level=2)
    reply = Reply(images=[bench.draw(task.page, task.paths, PEN, RED)])
    agent, session = PlanningAgent(lambda *request: reply), Session(task.env, chat={})
    session.play_out(itertools.islice(agent.moves(session, 0), 2))
    assert task.env.steps == 2
    assert session.play_out(agent.moves(session, 0)).metrics["score"] == 1


def white_sheet(side):
    page = Image.new("RGB", (side, side), "white")
    ImageDraw.Draw(page).circle((0.9 * side, 0.5 * side), side / 150, (0, 160, 0))
    return Sheet(np.array(page), np.array(page), pen_radius=3)


def test_a_line_is_followed_from_its_dot_through_its_crossings():
    angles = np.linspace(0, 5.9, 6000)
    curve = 500 + 400 * np.column_stack([np.cos(3 * angles), np.sin(4 * angles)])
    sheet = white_sheet(768)
    picture = Image.fromarray(sheet.canvas).resize((2000, 2000))
    ImageDraw.Draw(picture).line((2 * curve).ravel().tolist(), RED, 9, "curve")
    line, *others = new_lines(sheet, np.array(picture), [sheet.dot((0, 160, 0))], flaw=1.5)
    assert all(len(other) < 10 for other in others)

    def at_shares(points):
        along = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
        return points[np.searchsorted(along, np.linspace(0, 0.999, 200) * along[-1])]

    assert np.hypot(*(at_shares(line) - at_shares(curve)).T).max() < 40


def test_many_polygons_stay_closed():
    sheet = white_sheet(512)
    picture = Image.fromarray(sheet.canvas)
    for x, y in np.ndindex(5, 6):
        ImageDraw.Draw(picture).regular_polygon((50 + 80 * x, 50 + 80 * y, 28), 3 + y, 10 * x, None, RED, 3)
    lines = new_lines(sheet, np.array(picture), encloses=True, flaw=1.5)
    assert [(line[0] == line[-1]).all() for line in lines] == [True] * 30
    assert len(fit_lines(lines, 150, 1)) <= 150


def test_a_page_of_specks_is_refused():
    sheet = white_sheet(768)
    picture = sheet.canvas.copy()
    picture[np.tile(np.pad(np.ones((3, 3), bool), (0, 5)), (96, 96))] = RED
    with pytest.raises(InvalidCall, match="too many marks"):
        new_lines(sheet, picture)


@pytest.mark.parametrize("seed", range(5))
def test_strokes_keep_within_the_tolerance(seed):
    corners = np.random.default_rng(seed).uniform(0, 1000, (12, 2))
    calls = fit_strokes(corners, most=100, tolerance=3)
    line = np.linspace(corners[:-1], corners[1:], 1000, axis=1).reshape(-1, 2)
    assert furthest_apart(points_of(calls), line) < 5
    assert len(calls) <= 14
    assert [call.arguments["start"] for call in calls[1:]] == [call.arguments["end"] for call in calls[:-1]]


@pytest.mark.parametrize("most", [3, 4, 8])
def test_few_strokes_still_close_a_loop(most):
    angles = np.linspace(0, 2 * np.pi, 400)
    star = 500 + (300 + 150 * np.cos(7 * angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    star[-1] = star[0]
    calls = fit_strokes(star, most, tolerance=1)
    assert 2 <= len(calls) <= most
    assert calls[0].arguments["start"] == calls[-1].arguments["end"]
    assert furthest_apart(points_of(calls), star) < 300
