import copy
import itertools
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import same
from PIL import Image

from sketchenv import Reply
from sketchenv.chat.messages import pictures_in, text_of
from sketchenv.core.baselines import expert_moves
from sketchenv.core.judge import Judge
from sketchenv.envs import SUITES
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.wrappers import ChatWrapper

OUTLINE, MAZE, WORDS = "Easel-CircleOutline-v0", "Easel-Maze-v1", "Easel-Handwriting-v1"
PICTURE_ENVS = [*SUITES["easel"], *SUITES["easel-semantic"], *SUITES["visuothink"]]
SQUARE = [[100, 100], [900, 100], [900, 900], [100, 900], [100, 100]]
ZOOM, UNDO = '{"tool": "zoom", "box": [0, 0, 250, 250]}', '{"tool": "undo"}'


def path(points):
    return json.dumps({"tool": "path", "points": points})


def stroke(start, end):
    middle = [(a + b) // 2 for a, b in zip(start, end, strict=True)]
    return ToolCall("brush_stroke", {"start": start, "control": middle, "end": end})


def begun(env_id, options=None, **chat):
    env = ChatWrapper(gym.make(env_id, split="test", **(options or {})), **chat)
    env.reset(options={"task": 0})
    return env


@pytest.mark.parametrize("env_id", PICTURE_ENVS)
def test_moves_in_one_reply_reach_the_state_and_the_return_of_single_steps(env_id):
    chat = begun(env_id, calls=4, zoom=True)
    plain = copy.deepcopy(chat.unwrapped)
    moves = expert_moves(plain, effort=0.02)[:3]
    paid = sum(plain.step(move)[1] for move in moves)
    messages, reward, terminated, _, info = chat.step("\n".join(["Here goes.", *map(str, moves), ZOOM]))
    assert same(chat.unwrapped.observe(), plain.observe())
    assert (reward, terminated, info["invalid"]) == (paid, not plain.running, False)
    assert "up to 4 moves" in text_of(messages[0])
    assert "one stroke in each turn" not in str(messages)


def test_a_path_is_its_straight_strokes():
    chat, plain = begun(OUTLINE, calls=2), begun(OUTLINE).unwrapped
    for ends in itertools.pairwise(SQUARE):
        plain.step(stroke(*ends))
    for reply in (path(SQUARE), ToolCall("path", {"points": SQUARE})):
        chat.reset(options={"task": 0})
        messages, reward, *_ = chat.step(reply)
        assert same(chat.unwrapped.observe(), plain.observe())
        assert reward == pytest.approx(plain.metrics["score"])
        assert text_of(messages[-2]) == path(SQUARE)
        assert text_of(messages[-1]).endswith("Turn 2 of 64. You have spent 4 of 64 steps.")


def test_by_default_a_reply_is_one_call_of_the_envs_own():
    chat = begun(OUTLINE)
    assert "path" not in text_of(chat.messages()[0])
    for reply in (path(SQUARE), ZOOM, f"{UNDO}\n{stroke(*SQUARE[:2])}"):
        assert chat.step(reply)[4]["invalid"]
    assert (chat.unwrapped.steps, chat.unwrapped.paths()) == (3, [])
    assert text_of(chat.latest()).endswith("Turn 4 of 64.")


def test_the_first_refusal_ends_the_turn_and_is_named():
    chat = begun(MAZE, calls=8)
    first, second, *_ = expert_moves(chat.unwrapped)
    into_a_wall = path([second.arguments["start"], second.arguments["end"], [0, 0], [5, 5]])
    *_, info = chat.step(f"{first}\n{into_a_wall}\n{UNDO}")
    assert info["invalid"]
    assert info["feedback"].startswith("Move 2 of 3, from point 2 to point 3 of its path, was refused")
    assert "touches a wall" in text_of(chat.latest())
    assert (chat.unwrapped.steps, len(chat.unwrapped.paths()), info["wall_hits"], info["undos"]) == (3, 2, 1, 0)


@pytest.mark.parametrize(
    ("second", "steps", "cause"),
    [
        ('{"tool": "path", "points": [[1, 2], [3 4]]}', 2, "not valid JSON"),
        (path([[5, 5]]), 2, "2 to 1,024 points"),
        (path([[5, 5]] * 1025), 2, "2 to 1,024 points"),
        (path([*SQUARE, *SQUARE, [3, 1001]]), 2, "Item 11 is [3, 1001]"),
        (path([[0, 0], [1, 1], [0, 1]]), 2, "scale of 0 to 1"),
        ('{"tool": "line"}', 2, "brush_stroke, undo, submit, path, zoom"),
        ('{"tool": "zoom", "box": [5, 5, 6, 6]}', 1, "Your zoom was refused"),
    ],
    ids=range(7),
)
def test_a_bad_call_stops_a_reply_where_it_stands(second, steps, cause):
    chat = begun(OUTLINE, calls=8, zoom=True)
    *_, info = chat.step(f"{stroke(*SQUARE[:2])}\n{second}\n{UNDO}")
    assert (chat.unwrapped.steps, len(chat.unwrapped.paths()), info["invalid"]) == (steps, 1, True)
    assert cause in info["feedback"]


def test_moves_past_the_limit_or_the_budget_are_not_played():
    chat = begun(OUTLINE, {"budget": 5}, calls=2)
    *_, info = chat.step("\n".join(str(stroke(*ends)) for ends in itertools.pairwise(SQUARE)))
    assert chat.unwrapped.steps == 2
    assert "after move 2 were not played" in info["feedback"]
    assert chat.step(path(SQUARE))[2]
    assert chat.unwrapped.steps == 5
    with pytest.raises(gym.error.ResetNeeded):
        chat.step(path(SQUARE))


def test_a_reply_that_is_cut_off_plays_nothing():
    chat = begun(OUTLINE, calls=8)
    assert "cut off" in chat.step(Reply(text=path(SQUARE), truncated=True))[4]["feedback"]
    assert chat.unwrapped.paths() == []


def test_native_calls_are_played_in_order():
    chat = begun(OUTLINE, calls=3, zoom=True, native_tools=True)
    assert [tool.name for tool in chat.offered_tools] == ["brush_stroke", "undo", "submit", "path", "zoom"]
    calls = [{"name": "path", "arguments": json.dumps({"points": SQUARE})}, *[{"name": "undo", "arguments": {}}] * 2]
    chat.step(Reply(calls=calls))
    assert (chat.unwrapped.steps, len(chat.unwrapped.paths())) == (6, 2)


def test_a_zoom_spends_a_turn_and_no_step():
    chat = begun(OUTLINE, {"budget": 2}, zoom=True, history=0)
    before = len(pictures_in(chat.messages()))
    for _ in range(3):
        messages, reward, terminated, _, info = chat.step(ZOOM)
        assert (len(pictures_in(messages)), reward, terminated, info["invalid"]) == (before + 1, 0, False, False)
    assert chat.unwrapped.steps == 0
    assert chat.step(ZOOM)[2]  # twice the budget
    with pytest.raises(gym.error.ResetNeeded):
        chat.step(ZOOM)


def test_a_box_may_have_decimals():
    chat = begun(OUTLINE, zoom=True)
    chat.step('{"tool": "zoom", "box": [0, 10.4, 250.6, 250]}')
    assert chat.view == [0, 10, 251, 250]


def test_with_zoom_a_reply_still_has_one_move():
    chat, move = begun(OUTLINE, zoom=True), stroke(*SQUARE[:2])
    assert not chat.step(f"{ZOOM}\n{move}\n{move}")[4]["invalid"]
    assert "different tool calls" in chat.step(f"{move}\n{UNDO}")[4]["feedback"]
    assert (chat.unwrapped.steps, len(chat.unwrapped.paths())) == (2, 1)


def test_the_last_turn_ends_the_episode_with_the_score_that_it_has():
    env = begun(WORDS).unwrapped
    session = Session(env, chat={"calls": 64, "turns": 2})
    [reply] = session.chat.turns.write(expert_moves(env)[:-1])
    episode = session.play_out([reply, "No call.", "Never asked for."])
    assert (episode.ending, episode.metrics["score"], len(episode.turns)) == ("turns", 1, 2)
    assert len(episode.own_steps) == env.steps - 1
    assert [each.metrics for each in episode.replay()][-1] == episode.metrics


def test_a_judge_that_fails_costs_no_step_of_the_turn():
    class Broken(Judge):
        def verdict(self, *_):
            raise ConnectionError

    chat = begun(WORDS, calls=2)
    chat.unwrapped.judge = Broken()
    with pytest.raises(ConnectionError):
        chat.step(f'{path(SQUARE)}\n{{"tool": "submit"}}')
    assert (chat.unwrapped.steps, chat.turns_taken, chat.unwrapped.paths()) == (0, 0, [])


@pytest.mark.parametrize(("env_id", "most_turns"), [(MAZE, 1), (WORDS, 8)])
@pytest.mark.parametrize("task", range(3))
def test_the_expert_plays_a_top_level_within_twenty_turns(env_id, most_turns, task):
    chat = ChatWrapper(gym.make(env_id, split="test", level=6), calls=32, turns=20)
    chat.reset(options={"task": task})
    replies = chat.turns.write(expert_moves(chat.unwrapped))
    *_, (_, _, terminated, _, info) = map(chat.step, replies)
    assert (terminated, info["score"]) == (True, 1)
    assert len(replies) <= most_turns < chat.unwrapped.steps / 20


def test_a_question_takes_several_marks_but_its_answer_alone():
    chat = begun("Sketchpad-Connectivity-v0", {"pad": "tools"}, calls=3, zoom=True)
    marks = f"{ZOOM}\n{stroke(*SQUARE[:2])}"
    assert not chat.step(marks)[4]["invalid"]
    assert chat.unwrapped.steps == 2  # its own zoom is a step
    assert "both uses a tool and answers" in chat.step(f"{marks}\nANSWER: yes TERMINATE")[4]["feedback"]
    assert chat.step("ANSWER: yes TERMINATE")[2]


def test_examples_are_played_as_the_model_may_play():
    chat = begun(MAZE, calls=8, few_shot=1)
    [example] = [text_of(item) for item in chat.messages() if item["role"] == "assistant"]
    assert [json.loads(line)["tool"] for line in example.splitlines()] == ["path", "submit"]


def test_a_copy_goes_on_with_the_same_turns():
    chat = begun(OUTLINE, calls=2, zoom=True, turns=3)
    chat.step(ZOOM)
    start, twin = chat.snapshot(), pickle.loads(pickle.dumps(chat))
    ends = [[each.step(path(SQUARE))[2] for _ in range(2)] for each in (twin, chat)]
    chat.restore(start)
    assert ends == [[False, True]] * 2
    assert (chat.turns_taken, chat.unwrapped.steps, twin.unwrapped.steps) == (1, 0, 9)


def test_a_reply_keeps_its_pictures_through_json(rng):
    pixels = rng.integers(0, 256, (9, 7, 3), np.uint8)
    reply = Reply(images=[pixels, Image.new("RGBA", (4, 4))])
    again = Reply(**json.loads(reply.model_dump_json()))
    assert np.array_equal(again.images[0], pixels)
    assert np.all(np.asarray(again.images[1]) == 255)
    with pytest.raises(ValueError, match="PNG in base64"):
        Reply(images=[__file__])


def test_an_example_that_runs_out_of_turns_is_shown_up_to_its_last():
    messages, _ = ChatWrapper(gym.make("Pencil-Trace-v0"), calls=1, turns=10, few_shot=1).reset(seed=0)
    prompts = [item["content"][-1]["text"].split("\n")[-1] for item in messages[:-1] if item["role"] == "user"]
    assert [prompt.partition(".")[0] for prompt in prompts] == [f"Turn {turn} of 10" for turn in (1, 4, 7, 10)]
