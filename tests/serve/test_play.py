"""Each family of envs in Chromium. What the page does is read back from the run's records."""

import base64
import json
import os

import gymnasium as gym
import httpx2
import numpy as np
import pytest
from helpers import TESTS, id_of
from live_server import command
from play_page import calls_in, playing, twin_of, visiting

from sketchenv.canvas.images import decode_png
from sketchenv.chat.messages import pictures_in
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import make_report
from sketchenv.runs.folder import RunFolder
from sketchenv.wrappers import ChatWrapper

WALK = id_of("Navigation")


def middle_of(start, control, end):
    return (np.add(start, end) / 2 + control) / 2000


def assert_shows_what_a_model_gets(person, folder, env_id, **options):
    chat = ChatWrapper(gym.make(env_id, split="test", **options))
    messages, _ = chat.reset(options={"task": 0})
    for step in RunFolder(folder).episode(env_id, 0).steps:
        messages = chat.step(step.playable())[0]
    texts = [block["text"] for item in messages for block in item["content"] if "text" in block]
    shown = person.page.locator("main .text, main figcaption").all_text_contents()
    assert "\n".join(filter(None, shown)) == "\n".join(texts)
    sources = person.page.locator("main img").evaluate_all("images => images.map(image => image.src)")
    pictures = [decode_png(base64.b64decode(source.partition(",")[2])).tobytes() for source in sources]
    assert pictures == [picture.tobytes() for picture in pictures_in(messages)]


def test_a_painter_draws_bends_and_picks_colour_and_width(browser, tmp_path):
    with playing(browser, tmp_path, env_id := id_of("Natural"), {"budget": 3}) as person:
        person.press("Play")
        assert "Nothing was played: start" in person.text("#problem")
        person.fill(radius="5", start="1, 1", control="5, 5", end="9, 9")
        person.press("Play")
        assert "Nothing was played: radius" in person.text("#problem")
        person.fill(radius="5, 5")
        person.fill(**{"color picker": "#ff8000", "radius 1": "300", "radius 2": "40"})
        person.drag((0.2, 0.2), (0.5, 0.2), (0.8, 0.2))
        person.drag((0.5, 0.2), (0.5, 0.5))
        person.page.get_by_role("button", name="Play").dblclick()
        person.wait()
        person.page.get_by_label("Play as I draw").check()
        person.drag(*[(x, 0.9 - 1.6 * (x - 0.1) * (0.9 - x)) for x in np.linspace(0.1, 0.9, 9)])
        person.wait()
        assert_shows_what_a_model_gets(person, tmp_path, env_id, budget=3)
        assert person.page.get_by_role("button", name="undo").count() == 0  # a model has none here
        person.press("End the episode")
    bent, freehand, stop = calls_in(tmp_path, env_id)
    brush = {"radius": [300, 40], "opacity": [1000, 1000], "color": [255, 128, 0]}
    assert bent["arguments"].items() >= brush.items() <= freehand["arguments"].items()
    for call, path in [(bent, [[200, 200], [500, 800], [800, 200]]), (freehand, [[100, 900], [500, 388], [900, 900]])]:
        np.testing.assert_allclose([call["arguments"][name] for name in ("start", "control", "end")], path, atol=15)
    assert stop == {"stop": True}


def test_a_finger_outlines_undoes_and_submits(browser, tmp_path):
    phone = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
    twin = twin_of(env_id := id_of("CircleOutline"))
    with playing(browser, tmp_path, env_id, **phone) as person:
        person.swipe((0.1, 0.1), (0.5, 0.5), (0.9, 0.9))
        person.press("Play")
        person.page.get_by_role("button", name="undo").dblclick(delay=150)
        person.wait()
        while (call := twin.expert()).tool != "submit":
            start, end = np.divide([call.arguments["start"], call.arguments["end"]], 1000)
            person.swipe(start, end)
            person.swipe((start + end) / 2, middle_of(**call.arguments))
            person.press("Play")
            twin.step(call)
        person.press("submit")
        assert person.page.evaluate("document.documentElement.scrollWidth") == 390
    episode = RunFolder(tmp_path).episode(env_id, 0)
    assert (episode.metrics["undos"], episode.ending) == (1, "done")
    assert episode.metrics["score"] == pytest.approx(twin.step(call)[4]["score"], abs=0.03)


def test_pieces_are_turned_laid_and_taken_back(browser, tmp_path):
    twin = twin_of(env_id := id_of("Tiling"))
    with playing(browser, tmp_path, env_id) as person:

        def click(cell):
            person.drag(np.mean(twin.corners_of(*cell), axis=0))

        def drafted():
            return np.array(sorted(json.loads(person.page.get_by_label("cells", exact=True).input_value())))

        def lay(piece, cells):
            person.press(piece)
            click((2, 2))
            for key in "rrrfrrr":
                if len(np.unique(cells - drafted(), axis=0)) > 1:
                    person.page.keyboard.press(key)
            click((2, 2) + (cells - drafted())[0])
            person.page.keyboard.press("Enter")
            person.wait()

        lay(**(first := twin.expert()).arguments)
        person.press("remove")
        person.press(first.arguments["piece"])
        person.page.keyboard.press("Enter")
        person.wait()
        person.press("fit")
        person.press("Cell by cell (C)")
        person.press(first.arguments["piece"])
        for cell in [(0, 0), (0, 0), *first.arguments["cells"]]:
            click(cell)
        person.press("Play")
        twin.step(first)
        while twin.running:
            lay(**(call := twin.expert()).arguments)
            twin.step(call)
        assert_shows_what_a_model_gets(person, tmp_path, env_id)
    episode = RunFolder(tmp_path).episode(env_id, 0)
    assert (episode.metrics["score"], [step.invalid for step in episode.steps]) == (1, [False] * 6)


def test_the_pad_draws_zooms_and_marks_and_an_answer_is_typed(browser, tmp_path):
    twin = twin_of(env_id := id_of("Connectivity"), pad="tools")
    with playing(browser, tmp_path, env_id, {"pad": "tools"}) as person:
        person.press("circle")
        person.fill(nodes="0, 1", edges="[0, 7]")
        person.press("Play")
        person.press("zoom")
        for _ in range(2):
            person.drag((0.5, 0.5), (1.2, 1.1))
            person.press("Play")
        person.press("brush_stroke")
        person.drag((0.2, 0.2), (0.6, 0.6))
        person.press("Play")
        person.press("answer")
        person.fill(answer=twin.expert().arguments["answer"])
        person.press("Play")
        assert_shows_what_a_model_gets(person, tmp_path, env_id, pad="tools")
    assert RunFolder(tmp_path).episode(env_id, 0).metrics["score"] == 1
    drawn, *zooms, mark, _ = (call["arguments"] for call in calls_in(tmp_path, env_id))
    assert drawn == {"layout": "circle", "nodes": [0, 1], "edges": [[0, 7]]}
    np.testing.assert_allclose(
        [zoom["box"] for zoom in zooms], [[500, 500, 1000, 1000], [750, 750, 1000, 1000]], atol=3
    )
    np.testing.assert_allclose(mark["control"], [400, 400], atol=3)


def test_code_runs_and_its_output_stays_text(browser, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    with playing(browser, tmp_path, id_of("Parity")) as person:
        person.fill(code=f"print({markup!r})\nplt.plot([0, 1])\nplt.show()")
        person.page.keyboard.press("Control+Enter")
        person.wait()
        assert f"Output:\n{markup}" in person.text() and person.page.locator("main img").count() == 1


def test_a_killed_run_continues_and_stands_in_the_leaderboard(browser, tmp_path):
    def walk(person, twin, moves):
        while twin.running and twin.steps < moves:
            twin.step(twin.expert())
            person.drag(twin.centre_of(*twin.position))
            person.press("Play")

    play = ["play", WALK, "--limit", 2, "--name", "A", "--out", tmp_path / "human", "--no-browser"]
    with command(*play) as url, visiting(browser, url) as person:
        walk(person, twin := twin_of(WALK), moves=1)
        path = f"{url}sessions/{httpx2.get(f'{url}play').json()['session']}"
        assert httpx2.get(path).json()["info"] == {}
        for route in ("fork", "snapshots", "reset"):
            assert httpx2.post(f"{path}/{route}", json={"revision": 1}).status_code == 403
        assert httpx2.post(f"{url}sessions", json={"env_id": WALK}).status_code == 404
    with command(*play) as again, visiting(browser, again) as person:
        assert again == url  # so that an open page reconnects
        assert_shows_what_a_model_gets(person, tmp_path / "human", WALK)
        walk(person, twin, moves=3)
        assert "not told its score" in person.text("#result")
        person.press("Next task")
        walk(person, twin_of(WALK, task=1), moves=3)
        assert "last task" in person.text("#result")

    evaluate(WALK, "random", tmp_path / "random", limit=2)
    [table] = make_report([tmp_path / "human", tmp_path / "random"], tmp_path).tables
    assert {row[0]: row[2][:5] for row in table.texts()}["A (human baseline)"] == "1.000"


def test_a_users_env_is_played_unchanged_behind_a_token(browser, tmp_path):
    where = {"cwd": TESTS.parent / "examples", "env": {**os.environ, "SKETCHENV_TOKEN": "a/secret#of+some%length"}}
    with command("play", "new_env:LargerDisc-v0", "--no-browser", **where) as url, visiting(browser, url) as person:
        assert httpx2.get(url.partition("#")[0] + "play").status_code == 401
        picture = decode_png(base64.b64decode(person.page.get_attribute("main img", "src").partition(",")[2]))
        rows, columns = np.nonzero(picture[..., 1] < 100)
        person.drag(np.median([columns, rows], axis=1) / len(picture))
        person.press("Play")
        assert "It scores 1.000" in person.text("#result")
