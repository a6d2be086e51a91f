import itertools
import json

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from helpers import play_expert
from PIL import Image, ImageDraw
from scipy import ndimage

from sketchenv import Reply, ToolCall
from sketchenv.core.baselines import expert_moves
from sketchenv.envs.easel.plans import points_along
from sketchenv.envs.pencil import tangles
from sketchenv.envs.pencil.tangle_picture import draw_tangle
from sketchenv.envs.pencil.trace import LEVELS
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper

TRACE = "Pencil-Trace-v0"


def begun(level=3, task=0, **options):
    env = gym.make(TRACE, level=level, split="test", **options)
    env.reset(options={"task": task})
    return env


def joints_of(env, start=None):
    return tangles.follow_curve(tangles.tiles_of(env.problem), *(start or env.problem["start"]))


def points_of(env, lattice):
    return (1000 * tangles.on_page(env.state.goal.warp, np.array(lattice, float))).round(1).clip(0, 1000).tolist()


def score_of(env, points):
    chat = ChatWrapper(env)
    chat.begin()
    return chat.step(json.dumps({"tool": "path", "points": points}))[4]["score"]


@pytest.mark.parametrize("level", range(1, 7))
def test_the_curve_is_the_dots_part_of_the_graph_of_arcs(level):
    sides = {"/": ("lt", "rb"), "\\": ("lb", "rt"), "-": ("lr", "tb"), "|": ("lr", "tb")}
    places = {"l": (0, 1), "r": (2, 1), "t": (1, 0), "b": (1, 2)}
    env, graph = begun(level), nx.Graph()
    for y, row in enumerate(env.problem["tiles"]):
        for x, tile in enumerate(row):
            graph.add_edges_from([(2 * x + places[s][0], 2 * y + places[s][1]) for s in arc] for arc in sides[tile])
    curve = list(nx.dfs_preorder_nodes(graph, tuple(env.problem["start"])))
    assert list(map(tuple, joints_of(env))) == curve
    assert LEVELS[level].arcs <= len(curve) - 1 <= 1.2 * LEVELS[level].arcs


@pytest.mark.parametrize("task", range(10))
def test_the_picture_joins_the_dot_to_its_curve_and_to_no_other(task):
    env = begun(task=task)
    lines, _ = ndimage.label(env.observe()["reference"][..., 2] < 160, np.ones((3, 3)))
    every_joint = np.unique(tangles.arcs_of(tangles.tiles_of(env.problem)).reshape(-1, 2), axis=0)
    x, y = (np.array(points_of(env, every_joint)) * 0.256).astype(int).T
    is_on_curve = env.state.goal.order[every_joint[:, 1], every_joint[:, 0]] >= 0
    assert lines[y, x].all()
    assert np.array_equal(lines[y, x] == lines[y, x][is_on_curve][0], is_on_curve)


def test_a_view_is_the_same_page():
    problem = begun(4).problem
    whole, part = draw_tangle(problem, (1600, 1600)), draw_tangle(problem, (400, 800), (0.25, 0.5, 0.75, 0.75))
    assert np.abs(whole[800:1200, 400:1200] - part.astype(int)).max() <= 1


@pytest.mark.parametrize(("level", "stride", "error"), [(3, 1, 0.2), (3, 2, 0), (4, 1, 0.2), (5, 1, 0.2)])
def test_cut_corners_and_an_unsteady_hand_cost_nothing(level, stride, error, rng):
    for task in range(2 if level == 5 else 8):
        env = begun(level, task)
        joints = joints_of(env)
        kept = np.vstack([joints[:-1:stride], joints[-1:]])
        assert score_of(env, points_of(env, kept + rng.uniform(-2 * error, 2 * error, kept.shape))) == 1


def test_a_demonstration_of_the_top_level_fits_one_reply():
    chat = ChatWrapper(begun(6, size=896))
    chat.begin()
    [reply] = chat.turns.write(expert_moves(chat.unwrapped))
    assert chat.step(reply)[1:3] == (pytest.approx(1), True)


@pytest.mark.parametrize(("level", "task"), [(1, 0), (3, 0), (3, 1), (4, 0)])
def test_the_curve_may_be_drawn_on_a_picture_of_the_page(level, task):
    chat = ChatWrapper(begun(level, task))
    chat.begin()
    env = chat.unwrapped
    picture = Image.fromarray(env.observe()["canvas"]).resize((1000, 1000))
    line = points_along(np.array(env._plan())).reshape(-1, 2)
    ImageDraw.Draw(picture).line((1000 * line).ravel().tolist(), "green", 150 // LEVELS[level].tiles, "curve")
    assert chat.step(Reply(images=[picture]))[4]["score"] == 1


@pytest.mark.parametrize("reach", [60, 400])
def test_a_picture_that_recolours_every_curve_earns_little(reach):
    scores = []
    for task in range(4):
        chat = ChatWrapper(begun(task=task))
        chat.begin()
        pixels, dot = chat.unwrapped.observe()["canvas"], 256 * chat.unwrapped.state.pen[-2:]
        is_near = np.hypot(*(np.indices((256, 256)) - dot[::-1, None, None])) < reach
        pixels[ndimage.binary_dilation(pixels.max(2) < 150) & is_near] = 0, 170, 0
        scores.append(chat.step(Reply(images=[pixels]))[4]["score"])
    assert np.mean(scores) < 0.15


def test_the_count_ends_on_another_curve_until_an_undo():
    env = begun()
    joints, order = joints_of(env), env.state.goal.order
    others = [arc for arc in tangles.arcs_of(tangles.tiles_of(env.problem)) if order[arc[1], arc[0]] < 0]
    start, end = points_of(env, others[0].reshape(2, 2))
    for _ in range(10):
        env.step(env.expert())
    env.step(ToolCall("brush_stroke", {"start": start, "control": start, "end": end}))
    *_, info = env.step(env.expert_actions()[0])
    assert (info["score"], info["strayed"], "feedback" in info) == (10 / (len(joints) - 1), 1, False)
    assert "left the curve" in env.review.explain(env, "").reason
    assert env.expert().tool == "undo"
    assert play_expert(env) == 1


def test_the_curve_backwards_or_without_its_start_earns_nothing():
    for part in (np.s_[::-1], np.s_[5:]):
        env = begun()
        assert score_of(env, points_of(env, joints_of(env)[part])) == 0


@pytest.mark.parametrize("name", ["random", "shortcut", "scribble", "ink every curve", "one move repeated"])
def test_ink_without_the_skill_earns_little_from_the_default_level_up(name):
    for level, tasks in ((3, 40), (4, 4)):
        envs = (begun(level, task) for task in range(tasks))
        scores = [Session(env).play_out(env.baselines.exploits[name](env, env.task)).metrics["score"] for env in envs]
        assert np.mean(scores) < 0.15


def test_a_page_of_ones_own_is_checked():
    env = gym.make(TRACE)
    env.reset(options={"tiles": ["-\\", "/|"], "start": [0, 1]})
    assert joints_of(env).tolist() == [[0, 1], [2, 1], [3, 2], [3, 4]]
    assert play_expert(env) == 1
    good = {"tiles": ["/"], "start": [0, 1]}
    mistakes = {"tiles": [["/x", "//"], ["//"], []], "start": [[1, 1], "left"], "warp": [[[9, 1, 0]] * 6, [[0, 1, 0]]]}
    for name, value in itertools.chain.from_iterable(itertools.product([name], mistakes[name]) for name in mistakes):
        with pytest.raises(ValueError, match=name):
            env.reset(options=good | {name: value})
