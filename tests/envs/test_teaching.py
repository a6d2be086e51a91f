"""What learners get from the envs: experts that go on from any state, dense terms and the pen's action."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import scipy.ndimage
from gymnasium.utils.env_checker import check_env
from helpers import NATIVE_IDS, actions_for, id_of, play, play_expert, same

from sketchenv import Episode, ToolCall
from sketchenv.envs.easel.pen_tip import MARK_COLOUR
from sketchenv.evaluation.audit import audit_reward, misranked
from sketchenv.session import Session

CIRCLE, APPLE, WRITING, SIMPLE, MAZE, TILING = map(
    id_of, ("CircleOutline", "AppleOutline", "Handwriting", "SimpleMaze", "Maze", "Tiling")
)
DENSE = {CIRCLE: "traced", APPLE: "traced", WRITING: "traced", SIMPLE: "closeness", MAZE: "closeness"}


def follow_labels(env, rng):
    while env.running:
        labels = env.expert_actions(effort=0.05)
        assert all(env.action_space.contains(label) for label in labels)
        assert not env.step(labels[rng.integers(len(labels))] if labels else ToolCall(stop=True))[4]["invalid"]
    return env.metrics["score"]


@pytest.mark.parametrize("env_id", NATIVE_IDS)
def test_any_of_the_experts_actions_leads_on_from_a_sloppy_start(env_id, rng):
    env, scores = gym.make(env_id), []
    for seed in range(1 if env.family == "painting" else 6):
        env.reset(seed=seed)
        for _ in range(2):
            label = env.expert_actions(effort=0.05)[0]
            if isinstance(env.action_space, gym.spaces.Box):
                env.step(label + rng.normal(0, 0.012, 13))
            else:
                env.step(rng.choice(np.flatnonzero(env.action_masks())))
        scores.append(follow_labels(env, rng))
    at_low_effort = {"painting": 0.6, "annotation": 0.75}  # where the labels leave out the strokes that gain little
    assert np.mean(scores) > at_low_effort.get(env.family, 0.85 if env_id == WRITING else 0.95)


@pytest.mark.parametrize(("env_id", "term", "least"), [(SIMPLE, "route_progress", 1), (CIRCLE, "score", 0.3)])
def test_the_expert_draws_on_where_there_is_no_time_to_undo(env_id, term, least, rng):
    env = gym.make(env_id)
    for seed in range(4):
        env.reset(seed=seed)
        for _ in range(40):
            env.step(np.tile(rng.random(2), 7)[:13] + rng.normal(0, 0.03, 13))
        play_expert(env)
        assert env.metrics[term] >= least
        assert env.metrics["undos"] == 0 or env.metrics.get("stray_cells") == 0  # no undoing is left half done


def test_the_maze_expert_does_not_redraw_a_way_that_was_made_otherwise():
    env = gym.make(SIMPLE, level=1)
    env.reset(seed=0)
    first = env.expert_actions()[0]
    env.step(first + np.array([0, 0, 0.08, 0.08, *[0] * 9]))
    env.step(env.expert())
    assert (env.metrics["score"], env.expert().tool) == (1, "submit")


def test_the_best_tiling_moves_begin_a_shortest_win_by_brute_force(rng):
    env = gym.make(TILING, level=3, budget=99)

    def moves_to_win(env, most):
        if env.standing.finished or most == 0:
            return 0 if env.standing.finished else np.inf
        snapshot, found = env.snapshot(), []
        for move in np.flatnonzero(env.action_masks()):
            env.step(move)
            found.append(1 + moves_to_win(env, most - 1))
            env.restore(snapshot)
        return min(found)

    for seed in range(3):
        env.reset(seed=seed)
        env.step(rng.choice(np.flatnonzero(env.action_masks())))
        lengths = {}
        for move in np.flatnonzero(env.action_masks()).tolist():
            after = copy.deepcopy(env)
            after.step(move)
            lengths[move] = moves_to_win(after, 3)
        shortest = [move for move in lengths if lengths[move] == min(lengths.values())]
        assert set() < set(env.expert_actions()) <= set(shortest)


@pytest.mark.parametrize("env_id", DENSE)
def test_a_dense_term_passes_the_audit_because_no_partial_credit_is_kept(env_id):
    rows = audit_reward(env_id, {"reward": DENSE[env_id]}, tasks=2)
    assert misranked(rows) == []
    assert [row.returned for row in rows] == pytest.approx([row.score for row in rows])


@pytest.mark.parametrize("env_id", DENSE)
def test_a_dense_term_pays_before_the_score_does_and_undo_takes_it_back(env_id):
    env = gym.make(env_id, reward=DENSE[env_id])
    env.reset(seed=0)
    stroke = env.expert_actions()[0]
    if "Maze" in env_id:
        heading = np.sign(stroke[4:6] - stroke[:2])
        stroke[2:6] = np.tile(stroke[:2] + 0.01 * heading, 2)
    _, reward, _, _, info = env.step(stroke)
    assert (info["score"], reward > 0) == (0, True)
    assert env.step(ToolCall("undo"))[1] == -reward


def test_traced_equals_scipys_overlap():
    env = gym.make(APPLE)
    env.reset(seed=0)
    play(env, actions_for(env, 6) + env.expert_actions()[:9])
    mask, ink = env.problem["mask"] > 0, env.state.ink[:256, :256] > 0
    band = scipy.ndimage.distance_transform_edt(~(mask & ~scipy.ndimage.binary_erosion(mask))) <= 256 / 40
    assert env.terms()["traced"] == pytest.approx(
        (env.metrics["score"] + (ink & band).sum() / (band.sum() + (ink & ~band).sum() / 4)) / 2
    )


@pytest.mark.parametrize("level", [1, 3])
def test_closeness_rises_along_the_route_and_stays_within_a_cell_of_the_score(level):
    env = gym.make(MAZE, level=level, budget=2000, actions="pen")
    env.reset(seed=0)
    stages, before = env.state.goal.stages.max(), 0
    while labels := env.expert_actions():
        env.step([*(0.5 + (labels[0][:2] - 0.5).clip(-0.05, 0.05)), 1])
        terms = env.terms()
        assert max(before, terms["score"]) <= terms["closeness"] < terms["score"] + 1 / stages
        before = terms["closeness"]
    assert before == 1


@pytest.mark.parametrize("env_id", DENSE)
def test_the_pen_solves_each_env_and_draws_what_its_calls_would(env_id, rng, tmp_path):
    env, by_calls = gym.make(env_id, actions="pen"), gym.make(env_id)
    check_env(env)
    env.reset(seed=0), by_calls.reset(seed=0)
    session = Session(env)
    while labels := env.expert_actions():
        if not (call := env.to_call(labels[0])).error:
            by_calls.step(call)
            np.testing.assert_allclose(env.to_action(call), labels[0], atol=0.004)
        session.play(labels[0])
    session.play(ToolCall("submit"))
    assert env.metrics["score"] == pytest.approx(by_calls.step(ToolCall("submit"))[4]["score"], abs=0.01)
    assert env.metrics["score"] > 0.95
    session.episode.save(tmp_path / "episode.jsonl")
    *_, replayed = Episode.load(tmp_path / "episode.jsonl").replay()
    assert same(replayed.observe(), env.observe())


def test_the_tip_is_marked_leaves_no_trace_and_stays_where_a_move_is_refused():
    env = gym.make(SIMPLE, level=1, actions="pen")
    first, _ = env.reset(seed=0)

    def tip():
        return np.argwhere((env.observe()["canvas"] == MARK_COLOUR).all(2)).mean(0)[::-1]

    start = tip()
    env.step([0.6, 0.5, 0])
    assert tip() - start == pytest.approx([256 * 0.05, 0], abs=1)
    assert same(env.step([0.4, 0.5, 0])[0]["canvas"], first["canvas"])
    while not env.step([0, 0.5, 1])[4]["invalid"]:
        start = tip()
    assert same(tip(), start)


@pytest.mark.parametrize("env_id", [CIRCLE, WRITING, SIMPLE])
def test_a_batch_of_pens_equals_single_envs(env_id, rng):
    options = {"actions": "pen", "reward": DENSE[env_id], "budget": 5, "size": 128}
    native, sync = gym.make_vec(env_id, 3, feedback=True, **options), gym.make_vec(env_id, 3, "sync", **options)
    native.reset(seed=0), sync.reset(seed=0)
    for actions in rng.random((12, 3, 3), np.float32):
        assert same(native.step(actions)[:4], sync.step(actions)[:4])
