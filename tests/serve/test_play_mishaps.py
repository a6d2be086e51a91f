"""The play page under a quick hand, a slow network, a small screen, slips and restarts."""

import contextlib
import json
from urllib.parse import urlsplit

import gymnasium as gym
import numpy as np
import pytest
from helpers import id_of
from live_server import running
from model_server import serving
from PIL import Image
from play_page import calls_in, playing, twin_of, visiting

from sketchenv.runs.folder import RunFolder
from sketchenv.serve.controls import controls_of
from sketchenv.serve.play import human_run, play_app
from sketchenv.tools import Argument, Tool

WALK, PAINT = id_of("Navigation"), id_of("Natural")
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@contextlib.contextmanager
def holding_steps(person):
    """Within the block, no step reaches the server."""
    held = []
    person.page.route("**/step", lambda route: held.append(route) if held is not None else route.continue_())
    yield
    waiting, held = held, None
    for route in waiting:
        route.continue_()


def is_in_view(person, selector, pane):
    inner, outer = person.page.locator(selector).last.bounding_box(), person.page.locator(pane).bounding_box()
    return outer["y"] - 1 <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"] + 1


def test_quick_strokes_are_played_as_drawn_and_in_order(browser, tmp_path):
    corners = [(0.1 + 0.1 * number, 0.2 + 0.6 * (number % 2)) for number in range(8)]  # each begins where one ended
    with playing(browser, tmp_path, env_id := id_of("CircleOutline")) as person:
        person.page.get_by_label("Play as I draw").check()
        places, mouse = [person.on_screen(corner) for corner in corners], person.page.mouse

        def draw(first, last):
            for place in places[first + 1 : last + 1]:
                mouse.down(), mouse.move(*place), mouse.up()

        mouse.move(*places[0])
        with holding_steps(person):
            draw(0, 4)
            assert person.page.locator(".sent .outline").count() == 4
            mouse.down()
        while person.page.evaluate("fetch('play').then((answer) => answer.json())")["steps"] < 4:
            person.page.wait_for_timeout(10)
        mouse.move(*places[5]), mouse.up()  # the answers have come in the middle of this stroke
        person.wait()
        person.page.context.set_offline(True)
        for number in (5, 6):
            draw(number, number + 1)  # where the canvas was at first
            person.wait()
        assert "2 moves were not played yet" in person.text("#problem")
        person.page.context.set_offline(False)
        person.page.get_by_role("button", name="undo").click()
        person.wait()
    *strokes, undo = calls_in(tmp_path, env_id)
    drawn = [[stroke["arguments"][name] for name in ("start", "end")] for stroke in strokes]
    np.testing.assert_allclose(drawn, 1000 * np.stack([corners[:-1], corners[1:]], 1), atol=5)
    assert undo["tool"] == "undo"


def test_quick_clicks_walk_on_from_where_the_last_one_led(browser, tmp_path):
    twin = twin_of(WALK)
    with playing(browser, tmp_path, WALK) as person:
        person.page.get_by_label("Play as I draw").check()
        with holding_steps(person):
            while twin.running:
                twin.step(twin.expert())
                person.drag(twin.centre_of(*twin.position))
        person.wait()
    episode = RunFolder(tmp_path).episode(WALK, 0)
    assert (episode.metrics["score"], len(episode.steps)) == (1, twin.steps)


def test_a_piece_is_removed_from_its_own_cells(browser, tmp_path):
    twin = twin_of(env_id := id_of("Tiling"))
    piece, cells = twin.expert().arguments.values()
    with playing(browser, tmp_path, env_id) as person:

        def fit(on):
            person.press("fit"), person.press(piece), person.fill(cells=json.dumps(on)), person.press("Play")

        fit(cells)
        fit([[0, 0]])
        person.press("remove"), person.press(piece), person.press("Play")
        fit(cells)
        person.page.reload()
        person.wait()
        person.press("remove")
        person.drag(np.mean(twin.corners_of(*cells[-1]), axis=0))
        person.press("Play")
    steps = RunFolder(tmp_path).episode(env_id, 0).steps
    assert [step.invalid for step in steps] == [False, True, False, False, False]
    assert steps[2].action == steps[4].action == {"tool": "remove", "arguments": {"piece": piece, "cells": cells}}


def test_a_box_zooms_the_picture_that_it_is_dragged_on(browser, tmp_path):
    (task := tmp_path / "tasks" / "one").mkdir(parents=True)
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(task / f"{colour}.png")
    fields = {"images": ["red.png", "blue.png"], "query": "Which? (A) one (B) two", "answer": "(A)"}
    (task / "request.json").write_text(json.dumps(fields))
    options = {"pad": "tools", "tasks": str(task.parent)}
    with playing(browser, tmp_path / "run", env_id := id_of("Vision"), options, chat={"few_shot": 1}) as person:
        for picture in (2, -1, 1):  # the example's is the first
            person.picture = picture
            person.drag((0.5, 0.5), (1.1, 1.1))
            person.press("Play")
    zooms = [call["arguments"] for call in calls_in(tmp_path / "run", env_id)]
    assert [zoom["image"] for zoom in zooms] == [2, 2, 1]
    np.testing.assert_allclose([zoom["box"][0] for zoom in zooms], [500, 750, 500], atol=5)


def test_a_phone_shows_the_whole_canvas_and_each_refusal(browser, tmp_path):
    with playing(browser, tmp_path, id_of("Maze"), **PHONE) as person:
        assert is_in_view(person, ".frame", "main")
        place = person.page.locator(".frame").last.bounding_box()
        person.swipe((0.1, 0.1), (0.9, 0.9))
        person.page.locator("aside").evaluate("panel => panel.scrollTo(0, panel.scrollHeight)")
        person.page.keyboard.press("Enter")
        person.wait()
        assert RunFolder(tmp_path).episode(id_of("Maze"), 0).steps[0].feedback in person.text("#problem")
        assert is_in_view(person, "#problem", "aside")
        assert person.page.locator(".frame").last.bounding_box() == pytest.approx(place, abs=1)


def test_the_page_takes_a_pasted_token_and_outlives_its_server(browser, tmp_path):
    twin, token = twin_of(WALK), "a-secret-of-some-length"

    @contextlib.contextmanager
    def server(port=0):
        settings = human_run(WALK, {}, {}, "", 1, [])
        with play_app(RunFolder(tmp_path), settings, True, token=token) as app, running(app, port) as url:
            yield url

    def walk():
        twin.step(twin.expert())
        person.drag(twin.centre_of(*twin.position))
        person.press("Play")

    with contextlib.ExitStack() as visit:
        with server() as url:
            person = visit.enter_context(visiting(browser, url))
            assert "needs its token" in person.text("#problem")
            person.page.goto(f"{url}/#{token}")
            person.page.wait_for_selector(".frame svg")
            walk()
        with server(urlsplit(url).port):
            walk()
        walk()
        person.press("Play")
        assert "does not answer" in person.text("#problem")
        with server(urlsplit(url).port):
            person.press("Play")
            assert person.page.is_hidden("#problem")
    episode = RunFolder(tmp_path).episode(WALK, 0)
    assert (episode.metrics["score"], len(episode.steps)) == (1, 3)


def test_a_value_out_of_range_is_named_and_costs_no_turn(browser, tmp_path):
    with playing(browser, tmp_path, PAINT) as person:
        person.drag((0.2, 0.2), (0.8, 0.8))
        person.fill(color="300, 0, 0")
        person.press("Play")
        assert '"color" must be a list of 3 integers from 0 to 255' in person.text("#problem")
        person.fill(color="255, 0, 0")
        person.press("Play")
    [call] = calls_in(tmp_path, PAINT)
    assert call["arguments"]["color"] == [255, 0, 0]
    np.testing.assert_allclose(call["arguments"]["end"], [800, 800], atol=5)


def test_a_judges_refusal_is_named_and_costs_no_turn(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "sk-not-for-the-page")
    with serving(lambda request: (401, {"error": {"message": "Incorrect API key: sk-not-for-the-page"}})) as judge:
        options = {"judge": "openai:any", "judge_url": f"{judge.url}/v1", "judge_api_key_env": "JUDGE_KEY"}
        with playing(browser, tmp_path, env_id := id_of("Handwriting"), options) as person:
            person.drag((0.2, 0.2), (0.8, 0.8))
            person.press("Play")
            person.press("submit")
            problem = person.text("#problem")
            assert "Incorrect API key" in problem and "sk-not" not in problem
            judge.script = lambda request: "<text>word</text>"
            person.press("submit")
    assert [call["tool"] for call in calls_in(tmp_path, env_id)] == ["brush_stroke", "submit"]


@pytest.mark.parametrize(
    ("control", "cause"),
    [("cells", r"needs a list of \[row, column\]"), ("box", "needs 4 scaled"), ("pont", "none of .*point")],
)
def test_a_control_that_cannot_work_is_refused_before_the_page_opens(control, cause, monkeypatch):
    with pytest.raises(ValueError, match=f"control='{control}'.*{cause}"):
        tool = Tool("point", "Point.", (Argument.scaled("at", "[x, y]", 1000, (0, 1), control=control),))
        monkeypatch.setattr(type(gym.make(WALK).unwrapped), "tools", (tool,))
        human_run(WALK, {}, {}, "", 1, [])


def test_an_arguments_type_suggests_its_control():
    scaled = [Argument.scaled("a", "", high, tuple(range(count))) for high, count in [(9, 2), (255, 3), (9, 3), (9, 4)]]
    others = [Argument.integer("image", "", 1, 2), Argument.integer("n", "", 1, 2), Argument.choice("c", "", ("up",))]
    controls = [argument["control"] for argument in controls_of(Tool("t", "", (*scaled, *others)))["arguments"]]
    assert controls == ["point", "colour", "sliders", "box", "picture", "integer", "choice"]
