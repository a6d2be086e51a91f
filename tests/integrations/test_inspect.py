import dataclasses

import gymnasium as gym
import inspect_ai
import numpy as np
import pytest
from helpers import id_of
from inspect_ai.model import ContentImage, ModelOutput, ModelUsage, get_model

from sketchenv.canvas.images import png_base64, png_url
from sketchenv.core.baselines import expert_moves
from sketchenv.envs import SUITES
from sketchenv.envs.easel.maze import MazeEnv
from sketchenv.runs.protocols import PROTOCOLS, Row


def test_a_suite_runs_by_name_and_scores_as_the_env_does(tmp_path):
    outputs, scores = [], []
    for env_id in SUITES["easel"]:
        env = gym.make(env_id, split="test", budget=2)
        env.reset(options={"task": 0})
        while env.running:
            call = env.expert(effort=0.05)
            env.step(call)
            outputs.append(ModelOutput.from_content("mockllm", str(call)))
            outputs[-1].usage = ModelUsage()  # or the mock would download a tokenizer to count
        scores.append(env.metrics["score"])

    model, arguments = get_model("mockllm/model", custom_outputs=outputs), {"limit": 1, "options": {"budget": 2}}
    [log] = inspect_ai.eval(
        "sketchenv/easel", model, task_args=arguments, max_samples=1, log_dir=str(tmp_path), display="none"
    )
    found = {sample.metadata["env"]: sample.scores["final_score"].value for sample in log.samples}
    assert found == dict(zip(SUITES["easel"], scores, strict=True))
    assert log.results.scores[0].metrics["mean"].value == pytest.approx(sum(scores) / 4)


def walk(tmp_path, respond, chat=None, env_id="VisuoThink-Navigation-v0", **limits):
    def counted(messages, tools, tool_choice, config):
        output = respond(tools)
        output.usage = ModelUsage(total_tokens=50)
        return output

    arguments = {"id": env_id, "limit": 1, "chat": chat}
    model = get_model("mockllm/model", custom_outputs=counted)
    [log] = inspect_ai.eval(
        "sketchenv/env", model, task_args=arguments, log_dir=str(tmp_path), display="none", **limits
    )
    assert log.status == "success"
    return log.samples[0].scores["final_score"]


def test_native_tools_are_sent_and_played(tmp_path):
    env = gym.make("VisuoThink-Navigation-v0", split="test")
    env.reset(options={"task": 0})

    def respond(tools):
        env.step(call := env.expert())
        assert [tool.parameters.required for tool in tools] == [["direction", "steps"]]
        return ModelOutput.for_tool_call("mockllm", call.tool, call.arguments)

    assert walk(tmp_path, respond, {"native_tools": True}).value == 1


@pytest.mark.parametrize(
    ("stop_reason", "limits", "ending"),
    [("stop", {"token_limit": 10}, "stopped"), ("model_length", {}, "context"), ("content_filter", {}, "declined")],
)
def test_a_sample_that_cannot_go_on_is_scored_as_it_stands(tmp_path, stop_reason, limits, ending):
    score = walk(tmp_path, lambda tools: ModelOutput.from_content("mockllm", "Hmm", stop_reason), **limits)
    assert (score.value, score.metadata["ending"], score.metadata["invalid"]) == (0, ending, 0)


def test_a_picture_in_the_output_is_played_and_the_turns_are_limited(tmp_path, monkeypatch):
    page, seen = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8), []

    def read_picture(env, picture):
        seen.append(picture.tolist())
        return expert_moves(env)[:-1]

    def respond(tools):
        sources = [png_url(png_base64(page)), png_url("damaged")]
        return ModelOutput.from_content("mockllm", [ContentImage(image=source) for source in sources])

    monkeypatch.setattr(MazeEnv, "dialogue", dataclasses.replace(MazeEnv.dialogue, read_picture=read_picture))
    score = walk(tmp_path, respond, {"turns": 1}, id_of("Maze"))
    assert (score.value, score.metadata["ending"], seen) == (1, "turns", [page.tolist()])


def test_a_protocol_brings_its_chat_options(tmp_path, monkeypatch):
    table, calls = {"VisuoThink-Navigation-v0": Row(level=7, tasks=3, turns=2, calls=32, history=1)}, []
    monkeypatch.setitem(PROTOCOLS, "mini-v1", table)

    def respond(tools):
        calls.append(tools)
        return ModelOutput.from_content("mockllm", "No.")

    assert (walk(tmp_path, respond, env_id="mini").metadata["ending"], len(calls)) == ("turns", 2)
    with pytest.raises(ValueError, match="fixed protocol"):
        walk(tmp_path, respond, {"turns": 9}, "mini")
