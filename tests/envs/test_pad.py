"""The drawing tools of `pad="tools"`, and the standard sketches."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import id_of, public_tasks, same
from PIL import Image, ImageOps

from sketchenv import ToolCall
from sketchenv.chat.messages import text_of
from sketchenv.envs import SUITES
from sketchenv.sandbox import Notebook
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper

GRAPH = {"layout": "spring", "nodes": [0, 3], "edges": []}
CALLS = {
    "Geometry": [
        ("add_midpoint", {"line": "ab", "new_name": "Z"}),
        ("add_foot", {"point": "Z", "line": "BC", "new_name": "Y"}),
        ("add_parallel", {"point": "Y", "line": "AB"}),
        ("add_line", {"line": "YA"}),
    ],
    "Parity": [("plot", {"formula": "f(x) - x^2", "range": [-1, 1.5]}), ("plot", {"formula": "1/x", "range": [-1, 1]})],
    "Convexity": [("plot", {"formula": "3", "range": [0, 1]}), ("plot", {"formula": "log(x)", "range": [-2, -1]})],
    "Connectivity": [("draw_graph", GRAPH), ("draw_graph", {**GRAPH, "layout": "grid"})],
    "MaxFlow": [("draw_graph", GRAPH), ("draw_graph", {**GRAPH, "layout": "circle"})],
    "Isomorphism": [("draw_graph", {"graph": "H", **GRAPH, "edges": [[0, 1]]})],
    "Chess": [("show_board", {"squares": ["e4", "A1"]})],
    "Vision": [],
}
MARK = ToolCall("brush_stroke", {"start": [0, 500], "control": [500, 500], "end": [1000, 500]})


def pictures(messages):
    return [np.asarray(block["image"]) for item in messages for block in item["content"] if block["type"] == "image"]


def started(name, **options):
    env = gym.make(id_of(name), pad="tools", **options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("name", CALLS)
def test_every_tool_draws_without_a_sandbox_says_nothing_and_replays(name, monkeypatch):
    monkeypatch.delattr(Notebook, "run")
    env = started(name)
    session, canvases = Session(env, chat={}), [env.observe()["canvas"]]
    zoom = {"box": [250, 250, 750, 750]} | ({"image": 1} if name == "Vision" else {})
    calls = [*(ToolCall(*call) for call in CALLS[name]), ToolCall("zoom", zoom), MARK]
    assert {call.tool for call in calls} | {"answer"} == {tool.name for tool in env.tools}
    for call in calls:
        step = session.play(f"Let me look.\n{env.dialogue.write(call)}")
        assert (step.invalid, step.feedback, len(pictures([session.chat.latest()]))) == (False, "", 1)
        assert not same(canvases[-1], env.observe()["canvas"])
        canvases.append(env.observe()["canvas"])
    assert session.play("```python\nprint(1)\n```").invalid
    assert session.play(f"{MARK}\n{env.dialogue.write(env.expert())}").invalid
    assert session.play(f"So:\n{env.dialogue.write(env.expert())}").reward == 1
    assert same(list(session.episode.frames())[: len(canvases)], canvases)
    assert not {"python", "Python", "defined"} & set(text_of(session.chat.messages()[1]).split())


def test_a_zoom_shows_the_pictures_own_pixels_and_marks_stay_in_place():
    env = started("Vision", level=6)
    mosaic = env.briefing()[1]
    env.step(ToolCall("zoom", {"image": 1, "box": [500, 0, 1000, 500]}))
    assert same(env.situation(), [mosaic[:1024, 1024:]])
    env.step(MARK)
    env.step(ToolCall("zoom", {"image": 1, "box": [0, 0, 1000, 1000]}))
    rows, columns = np.nonzero((env.situation()[0] != mosaic).any(2))
    assert np.allclose([rows.min(), rows.max(), columns.min(), columns.max()], [512, 512, 1024, 2047], atol=10)


def test_a_plot_follows_its_formula():
    env = started("Parity")
    env.step(ToolCall("plot", {"formula": "x**2", "range": [-1, 1]}))
    rows, columns = np.nonzero((env.situation()[0] == (25, 90, 210)).all(2))
    x, y = (
        np.interp(columns, (columns.min(), columns.max()), (-1, 1)),
        np.interp(rows, (rows.min(), rows.max()), (1, 0)),
    )
    assert abs(y - x**2).max() < 0.02


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "cause"),
    [
        ("Parity", "plot", {"formula": "__import__('os')", "range": [0, 1]}, "not arithmetic"),
        ("Parity", "plot", {"formula": "f(-x)", "range": [0, 1]}, "not arithmetic"),
        ("Parity", "plot", {"formula": "x", "range": [1, 1]}, "above its first"),
        ("Parity", "plot", {"formula": "x", "range": [0, float("nan")]}, "range"),
        ("Parity", "zoom", {"box": [500, 500, 400, 600]}, "at least 10 wide"),
        ("Connectivity", "draw_graph", {**GRAPH, "nodes": [99]}, "numbered from 0"),
        ("Connectivity", "draw_graph", {**GRAPH, "edges": [[0, 0]]}, "no edge"),
        ("Chess", "show_board", {"squares": ["j9"]}, "squares"),
        ("Geometry", "add_line", {"line": "AZ"}, "no point Z"),
        ("Geometry", "add_line", {"line": "AA"}, "apart"),
        ("Geometry", "add_midpoint", {"line": "AB", "new_name": "C"}, "already"),
        ("Vision", "zoom", {"image": 2, "box": [0, 0, 500, 500]}, "no image_2"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(name, tool, arguments, cause):
    env = started(name)
    before = env.observe()["canvas"]
    observation, _, _, _, info = env.step(ToolCall(tool, arguments))
    assert info["invalid"]
    assert cause in info["feedback"]
    assert same(observation["canvas"], before)


@pytest.mark.parametrize("env_id", SUITES["sketchpad"])
def test_the_standard_sketch_is_observed_and_is_shown_only_when_given(env_id):
    env = gym.make(env_id, size=512)
    has_own_picture = env_id.split("-")[1] in ("Geometry", "Vision")
    shown = {
        mode: pictures(ChatWrapper(env, sketches=mode).reset(seed=0)[0]) for mode in ("given", "shown", "blank", "none")
    }
    assert [len(each) for each in shown.values()] == [1, *[has_own_picture] * 3]
    first = env.observe()["canvas"]
    fitted = ImageOps.pad(Image.fromarray(shown["given"][0]), (512, 512), Image.Resampling.BOX, "white")
    assert same(np.array(fitted), first)
    assert not same(env.reset(seed=1)[0]["canvas"], first)


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("Parity", "math_parity"),
        ("Convexity", "math_convexity"),
        ("MaxFlow", "graph_maxflow"),
        ("Isomorphism", "graph_isomorphism"),
        ("Chess", "winner_id"),
        ("Geometry", "geometry"),
    ],
)
def test_public_tasks_take_the_pad_too(name, folder):
    env = gym.make(id_of(name), pad="tools", tasks=public_tasks("sketchpad", folder))
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        assert not env.step(ToolCall("zoom", {"box": [0, 0, 500, 500]}))[4]["invalid"]
        assert not env.step(next(env.baselines.controls["shortcut"](env, 0)))[4]["invalid"]
