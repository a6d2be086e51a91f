import copy

import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, same
from PIL import ImageDraw

from sketchenv.chat.messages import pictures_in, text_of
from sketchenv.wrappers import ChatWrapper


def chat_with(**options):
    chat = ChatWrapper(gym.make("Easel-Programmatic-v0"), **options)
    return chat, chat.reset(seed=0)[0]


def pictures(messages):
    return [np.array(block["image"]) for item in messages for block in item["content"] if block["type"] == "image"]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_text_reaches_the_same_state_as_a_call(env_id):
    chat = ChatWrapper(gym.make(env_id))
    messages, _ = chat.reset(seed=2)
    twin = copy.deepcopy(chat.unwrapped)
    assert messages in chat.observation_space
    while twin.running and twin.steps < 4:
        call = twin.expert(effort=0.05)
        assert same(chat.step(f"I will do this.\n```json\n{call}\n```")[1:], twin.step(call)[1:])
    assert same(chat.unwrapped.observe(), twin.observe())


def test_by_default_a_painter_sees_two_exact_pictures_no_history_and_no_score():
    chat, _ = chat_with()
    messages = chat.step(str(chat.unwrapped.expert(effort=0.05)))[0]
    observation = chat.unwrapped.observe()
    assert [item["role"] for item in messages] == ["system", "user"]
    assert same(pictures(messages), [observation["reference"], observation["canvas"]])
    assert "brush_stroke" in text_of(messages[0])
    assert "score" not in text_of(messages[1]).lower()


def test_a_mistake_costs_a_turn_and_is_explained_once():
    chat, _ = chat_with()
    messages, reward, _, _, info = chat.step("A red circle.")
    assert (reward, info["invalid"]) == (0, True)
    assert "no tool call" in text_of(messages[1])
    assert "Turn 2 of 32" in text_of(messages[1])
    assert "no tool call" not in text_of(chat.step(chat.unwrapped.expert(effort=0.05))[0][1])


def test_history_is_a_window_and_rewinds_with_a_snapshot():
    chat, _ = chat_with(history=2)
    chat.step("one"), chat.step("")
    before, snapshot = chat.messages(), chat.snapshot()
    messages = chat.step("three")[0]
    assert [text_of(item) for item in messages if item["role"] == "assistant"] == ["(no reply)", "three"]
    assert len(pictures(messages)) == 4
    chat.restore(snapshot)
    assert chat.messages() == before


def test_prompts_and_pictures_can_be_changed():
    options = {"system_prompt": 'Use {"a": $5} $tools', "instruction": "Quick! $instruction", "turn_prompt": "#$turn"}
    chat, messages = chat_with(upscale=3, show_score=True, images="joined", history=1, **options)
    assert text_of(messages[0]).startswith('Use {"a": $5} brush_stroke')
    assert all(part in text_of(messages[1]) for part in ("Quick! Paint", "Score so far", "#1"))
    [picture] = pictures(chat.step("no")[0])
    assert np.array_equal(picture[::3, :192:3], chat.unwrapped.observe()["reference"])


@pytest.mark.parametrize("env_id", ["Easel-Programmatic-v0", "VisuoThink-Navigation-v0"])
def test_gymnasium_can_batch_conversations(env_id):
    envs = gym.vector.SyncVectorEnv([lambda: ChatWrapper(gym.make(env_id, budget=1))] * 2)
    envs.reset(seed=0)
    messages, _, terminated, _, infos = envs.step(["Hmm.", str(envs.envs[1].unwrapped.expert(effort=0.05))])
    assert (terminated.tolist(), infos["invalid"].tolist()) == ([True, True], [True, False])
    assert "no tool call" in text_of(messages[0][-1])
    assert "Turn 1" in text_of(envs.step(["", ""])[0][1][-1])


def test_prompts_state_the_pen_the_judge_and_on_request_the_painting_score():
    def opening(env_id, level=None, **options):
        return text_of(ChatWrapper(gym.make(env_id, level=level), **options).reset(seed=0)[0][1])

    assert "SSIM" not in opening("Easel-Natural-v0")
    assert "0.5 SSIM" in opening("Easel-Natural-v0", explain_score=True)
    assert "line is 25 wide" in opening("Easel-Maze-v1")
    assert "line is 10 wide" in opening("Easel-AppleOutline-v0", level=5)
    assert "extra letters all cost" in opening("Easel-Handwriting-v1")


@pytest.mark.parametrize("options", [{}, {"few_shot": 1}, {"native_tools": True}])
def test_an_empty_system_prompt_sends_no_system_message(options):
    usual, without = (
        ChatWrapper(gym.make("VisuoThink-Navigation-v0"), system_prompt=prompt, **options) for prompt in (None, "")
    )
    for chat in (usual, without):
        chat.reset(seed=0)
        chat.step("Hmm.")
        assert chat.length == len(chat.messages())
    assert without.messages() == usual.messages()[1:]


def test_without_a_system_message_the_instruction_can_describe_the_tools():
    [only] = chat_with(system_prompt="", instruction="$tools\n$instruction")[1]
    assert text_of(only).startswith("brush_stroke")


def test_what_a_user_does_to_an_observation_reaches_no_other():
    chat = ChatWrapper(gym.make("Easel-Programmatic-v0"), history=4)
    untouched = ChatWrapper(gym.make("Easel-Programmatic-v0"), history=4)
    chat.reset(seed=0)
    untouched.reset(seed=0)
    chat.action_space.seed(0)
    for _ in range(7):
        action = chat.action_space.sample()
        messages = chat.step(action)[0]
        untouched.play(untouched.turns.read(action))
        assert messages == untouched.messages()
        for item in messages:
            for block in item["content"]:
                if "image" in block:
                    ImageDraw.Draw(block["image"]).line((0, 0, 60, 60), "red")
                    block["image"].thumbnail((8, 8))
                block.clear()
            item["content"].append("more")

    larger = ChatWrapper(gym.make("Easel-Programmatic-v0"), history=4, upscale=2)
    larger.restore(chat.snapshot())
    assert {picture.size for picture in pictures_in(larger.messages())} == {(128, 128)}
