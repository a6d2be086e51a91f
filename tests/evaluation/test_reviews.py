"""Causes of refusals, regret, and what an env says about an episode."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, cli

from sketchenv import Reply, ToolCall, draw_stroke, similarity
from sketchenv.core.baselines import play_at_random, play_expert
from sketchenv.envs.easel.ink import pen_call, straight
from sketchenv.envs.easel.maze_layout import centre
from sketchenv.evaluation import regret
from sketchenv.evaluation.figures import cause_of, figures
from sketchenv.session import Session

WALK, TILE = "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0"
CORRIDOR = {"map": ["S..", "##.", "G.."]}


def begin(env_id, reset=None, **options):
    env = gym.make(env_id, split="test", **options)
    env.reset(options=reset or {"task": 0})
    return Session(env)


def move(direction, steps):
    return ToolCall("move", {"direction": direction, "steps": steps})


@pytest.mark.parametrize(
    ("env_id", "answer", "cause"),
    [
        (WALK, "I would go left.", "unreadable"),
        (WALK, '{"tool": "move", "direction": "up"', "unreadable"),
        (WALK, Reply(text='{"tool": "move", "direction": "up"', truncated=True), "cut_off"),
        (WALK, '{"tool": "fly"}', "arguments"),
        (WALK, '{"tool": "move", "direction": "sideways", "steps": 1}', "arguments"),
        (WALK, '{"tool": "move", "direction": "up", "steps": 8}', "rules"),
        (WALK, 7, "rules"),
        ("Easel-Maze-v1", '{"tool": "undo"}', "rules"),
        ("Sketchpad-Parity-v1", "ANSWER: even or odd", "unreadable"),
    ],
)
def test_each_invalid_step_has_one_cause(env_id, answer, cause):
    session = begin(env_id, budget=1)
    assert cause_of(session.play(answer), session.episode.header) == cause
    assert figures(session.episode)[f"invalid_{cause}"] == figures(session.episode)["invalid"] == 1


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_the_expert_has_no_regret_and_any_episode_can_be_explained(env_id):
    session = begin(env_id, level=1)
    regrets = regret(session.play_out(play_expert(session.env, 5)), seed=5)
    assert {step: each.amount for step, each in regrets.items()} == dict.fromkeys(range(1, session.env.steps + 1), 0)
    assert sum(each.expert_gain for each in regrets.values()) > 0
    for task in range(3):
        session = begin(env_id, {"task": task}, budget=3)
        episode = session.play_out(play_at_random(session.env, task))
        assert session.env.review.explain(session.env, episode.steps[-1].feedback).reason


def test_the_regret_of_a_painting_by_drawing_and_scoring_afresh():
    session = begin("Easel-Programmatic-v0", budget=3)
    env, expected = session.env, []
    for stroke in play_at_random(env, 0):
        seen = env.observe()
        ours, theirs = (draw_stroke(seen["canvas"], each) for each in (stroke, env.to_action(env.expert())))
        expected.append(similarity(theirs, seen["reference"]).score - similarity(ours, seen["reference"]).score)
        session.play(stroke)
    assert [each.amount for each in regret(session.episode).values()] == pytest.approx(expected, abs=1e-6)
    assert regret(session.episode, most_steps=1) == {2: regret(session.episode)[2]}


def test_a_walks_regret_counts_moves_and_its_marks_lie_on_the_map():
    session = begin(WALK, CORRIDOR, budget=4, size=90)
    env = session.env
    session.play_out([move("right", 2), move("left", 1), move("down", 2)])
    line, cross = env.review.refusal_marks(env, move("down", 2))
    assert np.multiply([*line.points, *cross.points], 9) == pytest.approx(np.array([[1.5, 0.5], [1.5, 2.5], [1.5, 1]]))
    session.play(move("right", 1))
    assert [each.amount for each in regret(session.episode).values()] == pytest.approx([0, 2 / 3, 1 / 3, 0])
    explained = env.review.explain(env, "")
    assert "2 moves" in explained.reason
    assert np.multiply(explained.marks[0].points, 9) == pytest.approx(np.array([[2.5, 0.5], [2.5, 2.5], [0.5, 2.5]]))


def test_a_piece_that_fits_but_leads_nowhere_is_regretted_and_marked():
    session = begin(TILE, budget=1)
    env = session.env
    dead_end = min(set(np.flatnonzero(env.action_masks())) - set(env.expert_actions()))
    assert not session.play(int(dead_end)).invalid
    assert regret(session.episode)[1].amount == pytest.approx(2 / 4)
    assert len(env.review.explain(env, "").marks) == 5


def test_an_outlines_regions_give_its_score():
    session = begin("Easel-CircleOutline-v0", budget=12)
    score = session.play_out(play_at_random(session.env, 0)).metrics["score"]
    facts = session.env.review.explain(session.env, "").facts
    both, missed, extra = (int(value.split()[0].replace(",", "")) for _, value in facts)
    assert 0 < score == pytest.approx(2 * both / (2 * both + missed + extra))


def test_a_mazes_faults_give_its_score_and_only_inked_cells_off_the_route_are_coloured():
    lines = [0, 333, 667, 1000]
    maze = ["#######", "#S...G#", "#.#.#.#", "#.#.#.#", "#.#.#.#", "#.#.#.#", "#######"]
    session = begin("Easel-Maze-v1", {"maze": maze, "xs": lines, "ys": lines})
    corners = [((1, 1), (5, 1)), ((1, 1), (1, 5)), ((3, 1), (3, 3))]
    strokes = [[centre(session.env.problem, cell) for cell in ends] for ends in corners]
    episode = session.play_out([*(pen_call(straight(*ends)) for ends in strokes), ToolCall("submit")])
    explained = session.env.review.explain(session.env, "")
    assert episode.metrics["score"] == pytest.approx(0.75**3)
    assert "Faults took 58% off" in explained.reason
    assert [value for _, value in explained.facts] == ["3", "0"]
    centres = np.array([1, 2, 3]) * len(explained.overlay) // 4
    assert (explained.overlay[np.ix_(centres, centres)][..., 3] > 0).tolist() == [[0, 0, 0], [1, 1, 0], [1, 0, 0]]


def test_a_question_is_regretted_at_its_answer_and_a_word_not_at_all():
    session = begin("Sketchpad-Connectivity-v0", pad="tools")
    right = session.env.problem["label"]
    wrong = "no" if right == "yes" else "yes"
    episode = session.play_out([ToolCall("zoom", {"box": [0, 0, 500, 500]}), f"ANSWER: {wrong}"])
    assert {step: each.amount for step, each in regret(episode).items()} == {2: 1}
    facts = session.env.review.explain(session.env, episode.steps[-1].feedback).facts
    assert facts == [("Answer given", wrong), ("Right answer", right)]
    assert regret(begin("Easel-Handwriting-v1").play_out([ToolCall("submit")])) == {}


def test_the_terminal_shows_only_what_means_something_for_an_env(tmp_path):
    asked, painted = (
        cli("eval", env_id, "--agent", "random", "--limit", 2, "--out", tmp_path / env_id).stdout
        for env_id in ("Sketchpad-Parity-v1", "Easel-Programmatic-v0")
    )
    assert ("AUC" in asked, "Solver" in asked, "Final" in asked, "AUC" in painted) == (False, False, True, True)
