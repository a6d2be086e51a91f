import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS
from model_server import serving

from sketchenv.chat.messages import text_of
from sketchenv.evaluation import evaluate
from sketchenv.wrappers import ChatWrapper

WALK = "VisuoThink-Navigation-v0"


def pictures(item):
    return [np.asarray(block["image"]) for block in item["content"] if block["type"] == "image"]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_examples_come_before_an_unchanged_task_and_their_replies_are_valid(env_id):
    env = gym.make(env_id, split="test", level=2)
    plain, _ = ChatWrapper(env).reset(options={"task": 1})
    messages, _ = (chat := ChatWrapper(env, few_shot=2)).reset(options={"task": 1})
    assert [item["role"] for item in messages[1:]] == ["user", "assistant"] * (len(messages) // 2 - 1) + ["user"]
    assert (messages[0], messages[-1]["content"][1:]) == (plain[0], plain[1]["content"])
    assert sum(text_of(item).startswith("Example") for item in messages) == 2
    assert not any(chat.turns.read(text_of(item)).actions[0].error for item in messages[2::2])


def test_an_example_is_a_training_task_of_the_episodes_level_as_the_expert_plays_it():
    chat = ChatWrapper(gym.make(WALK, split="test", level=[2, 4]), few_shot=1)
    for task, level in ((0, 2), (1, 4)):
        messages, _ = chat.reset(options={"task": task})
        training = ChatWrapper(gym.make(WALK, level=level))
        training.reset(options={"task": 0})
        for shown, reply in zip(messages[1:-1:2], messages[2::2], strict=True):
            assert np.array_equal(pictures(shown)[-1], training.unwrapped.observe()["canvas"])
            *_, info = training.step(text_of(reply))
        assert info["score"] == 1


def test_neither_the_task_nor_a_users_other_test_tasks_are_examples():
    messages, _ = ChatWrapper(gym.make(WALK), few_shot=1).reset(options={"task": 0})
    assert not np.array_equal(pictures(messages[1])[-1], pictures(messages[-1])[-1])
    messages, _ = ChatWrapper(gym.make("Easel-Handwriting-v1", words="qzx,xqz"), few_shot=2).reset(options={"task": 0})
    assert not any(word in text_of(item) for item in messages[:-1] for word in ("qzx", "xqz"))


def test_a_planning_method_is_shown_whole_plans(tmp_path):
    with serving(lambda request: request["messages"][2]["content"]) as server:
        settings = {"limit": 1, "chat": {"few_shot": 1}, "model": {"base_url": server.url}}
        summary = evaluate(WALK, "openai:m", tmp_path, method="cot", **settings)
    plan = server.last_request["messages"][2]["content"].splitlines()
    assert (plan[0], len(plan), summary["all"]["steps"]) == ("Final plan:", 4, 4)


def test_examples_cannot_share_one_picture():
    with pytest.raises(ValueError, match="joined"):
        ChatWrapper(gym.make(WALK), few_shot=1, images="joined")


def test_examples_take_the_answers_in_turn():
    messages, _ = ChatWrapper(gym.make("Sketchpad-Parity-v1", split="test"), few_shot=3).reset(seed=0)
    assert {text_of(item).split()[1] for item in messages[2::2]} == {"even", "odd", "neither"}
