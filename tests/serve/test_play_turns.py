"""Whole lines and zooms on the play page."""

import itertools

import numpy as np
import pytest
from helpers import id_of
from live_server import running
from play_page import playing, twin_of, visiting

from sketchenv.core.baselines import expert_moves
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.runs.folder import RunFolder
from sketchenv.serve.play import human_run, play_app
from sketchenv.tools import ToolCall
from sketchenv.wrappers.ticks import MARGIN

OUTLINE, MAZE = id_of("CircleOutline"), id_of("Maze")


def experts_line(env_id, spacing, wobble=0.0, **options):
    """Points in shares of the page, about `spacing` apart, from a hand that strays by up to `wobble`."""
    points = []
    for move in expert_moves(twin_of(env_id, **options))[:-1]:
        start, control, end = np.divide([move.arguments[name] for name in ("start", "control", "end")], 1000)
        places = np.linspace(0, 1, 2 + int(np.linalg.norm(end - start) / spacing))
        points += [(1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end for t in places]
    return points + np.random.default_rng(0).uniform(-wobble, wobble, (len(points), 2))


def trace(person, line):
    """One drag. The page makes its own events after the first, since Playwright takes a frame for each."""
    corner, opposite = np.array([person.on_screen((0, 0)), person.on_screen((1, 1))])
    places = (corner + np.asarray(line) * (opposite - corner)).tolist()
    person.page.mouse.move(*places[0])
    person.page.mouse.down()
    moves = """(svg, places) => places.forEach(([clientX, clientY]) => svg.onpointermove({pointerId: 1, clientX,
    clientY}))"""
    person.page.locator(".frame").nth(person.picture).locator("svg").evaluate(moves, places[1:])
    person.page.mouse.up()


def test_a_loop_is_drawn_in_one_gesture_within_the_steps_that_are_left(browser, tmp_path):
    with playing(browser, tmp_path, OUTLINE, {"level": 6}) as person:
        person.drag((0.1, 0.1), (0.1, 0.2), (0.2, 0.2))
        assert person.text("#cost") == "17 steps and 17 turns left. This spends 2 steps."
        person.press("Play"), person.press("undo"), person.press("undo")
        trace(person, experts_line(OUTLINE, 0.005, wobble=0.002, level=6))
        steps = person.page.locator(".joint").count()
        assert person.text("#cost") == f"13 steps and 14 turns left. This spends {steps} steps."
        person.press("Play")
        if steps < 13:
            person.press("submit")
    folder = RunFolder(tmp_path)
    episode = folder.episode(OUTLINE, 0)
    assert [len(turn.steps) for turn in episode.turns][:4] == [2, 1, 1, steps]
    assert episode.metrics["score"] > 0.85
    assert folder.settings().chat == {"calls": 32}


@pytest.mark.parametrize(("level", "tool"), [(2, "brush_stroke"), (5, "path")])
def test_a_winding_line_keeps_clear_of_the_walls(browser, tmp_path, level, tool):
    with playing(browser, tmp_path, MAZE, {"level": level}) as person:
        trace(person, experts_line(MAZE, 0.01, wobble=0.001, level=level))
        person.press("Play")
    episode = RunFolder(tmp_path).episode(MAZE, 0)
    [turn] = episode.turns
    assert (episode.metrics["score"], episode.metrics["wall_hits"]) == (1, 0)
    assert f'"{tool}"' in turn.reply.reply


def test_too_few_steps_shorten_a_line_in_a_maze_and_cut_no_corner(browser, tmp_path):
    with playing(browser, tmp_path, MAZE, {"budget": 5}) as person:
        trace(person, experts_line(MAZE, 0.01))
        assert "spends 5 steps. They do not reach the end" in person.text("#cost")
        person.press("Play")
    metrics = RunFolder(tmp_path).episode(MAZE, 0).metrics
    assert metrics["wall_hits"] == 0 < metrics["score"] < 1


def test_a_path_is_clicked_and_dragged(browser, tmp_path):
    corners = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8)]
    with playing(browser, tmp_path, OUTLINE) as person:
        person.press("path")
        person.drag(corners[0])
        person.press("Play")
        assert 'Nothing was played: "points" must be' in person.text("#problem")
        person.drag(corners[1], (0.8, 0.5), *corners[2:])
        assert "This spends 3 steps." in person.text("#cost")
        person.press("Play")
    [turn] = RunFolder(tmp_path).episode(OUTLINE, 0).turns
    drawn = [[step.action["arguments"][name] for name in ("start", "end")] for step in turn.steps]
    np.testing.assert_allclose(drawn, 1000 * np.array([*itertools.pairwise(corners)]), atol=4)


def test_a_zoom_spends_no_step_and_its_view_can_be_drawn_on(browser, tmp_path):
    with playing(browser, tmp_path, OUTLINE, chat={"zoom": True, "turns": 3}) as person:
        person.press("zoom")
        person.drag((0.2, 0.5), (0.6, 0.75))
        assert person.text("#cost") == "64 steps and 3 turns left. This spends 0 steps."
        person.press("Play")
        assert person.text("#cost") == "64 steps and 2 turns left."
        person.press("brush_stroke")
        size = person.page.locator(".frame img").last.evaluate("image => [image.naturalWidth, image.naturalHeight]")
        person.drag(MARGIN / np.array(size), 1 - MARGIN / np.array(size))
        person.press("Play")
        person.picture = -2
        person.drag((0.1, 0.1), (0.9, 0.1))
        person.press("Play")
    episode = RunFolder(tmp_path).episode(OUTLINE, 0)
    look, on_view, on_canvas = (turn.reply for turn in episode.turns)
    np.testing.assert_allclose(look.view, [200, 500, 600, 750], atol=4)
    np.testing.assert_allclose(
        on_view.action["arguments"]["start"] + on_view.action["arguments"]["end"], look.view, atol=1
    )
    np.testing.assert_allclose(on_canvas.action["arguments"]["end"], [900, 100], atol=4)
    assert (on_view.view, on_canvas.view) == (look.view, ())
    assert episode.ending == "turns"


def test_a_run_that_began_with_one_stroke_a_turn_goes_on_so(browser, tmp_path):
    folder, settings = RunFolder(tmp_path), human_run(OUTLINE, {}, {}, "", 1, [])
    with folder.claim(settings):
        TaskQueue(folder, settings).play(ToolCall("undo"))
    with play_app(folder, settings, True) as app, running(app) as url, visiting(browser, url) as person:
        person.drag((0.1, 0.1), (0.1, 0.5), (0.5, 0.5), (0.5, 0.9))
        person.press("Play")
    assert (folder.settings().chat, len(folder.episode(OUTLINE, 0).steps)) == ({}, 2)
