"""The options of a conversation, a connection and a command are each declared once, and all else follows from that."""

import json
from typing import Annotated, Any

import gymnasium as gym
import pytest
import typer
from pydantic import Field
from typer.testing import CliRunner

from sketchenv.chat.options import ChatOptions
from sketchenv.cli.flags import Flags, with_flags
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.evaluation.plans import plan_run
from sketchenv.models import connect
from sketchenv.models.connection import Connection
from sketchenv.serve import wire
from sketchenv.util.options import Served, Whole
from sketchenv.wrappers import ChatWrapper

WALK = "VisuoThink-Navigation-v0"


def test_a_new_option_becomes_a_flag_with_its_help_and_its_check():
    class Longer(Connection):
        top_k: Whole = Field(default=40, ge=1)
        """How many tokens are candidates."""

    def command(*, connection: Annotated[dict[str, Any], Flags(Longer)]):
        print(json.dumps(connection))

    app = typer.Typer()
    app.command()(with_flags(command))

    def run(*words):
        return CliRunner().invoke(app, words, env={"COLUMNS": "200"})

    assert json.loads(run().output) == {}
    given = run("--top-k", "5", "--no-prompt-cache", "--extra", "a=1", "--extra", "b=x", "--temperature", "0")
    assert json.loads(given.output) == {
        "top_k": 5,
        "prompt_cache": False,
        "extra": {"a": 1, "b": "x"},
        "temperature": 0,
    }
    assert "How many tokens are candidates. Default: 40." in run("--help").output
    assert str(run("--top-k", "0").exception) == "top_k must be a whole number of at least 1, not 0"


def test_a_client_sets_only_marked_chat_options_within_their_served_limits():
    class Longer(ChatOptions):
        marked: Annotated[bool, Served()] = False
        unmarked: bool = False

    body = wire.served_model("Chat", [Longer])
    allowed = {"marked": True, "few_shot": 8, "instruction": "x" * 20_000, "system_prompt": "$tools $tools"}
    assert body(**allowed).given() == allowed
    for refused in ({"unmarked": True}, {"few_shot": 9}, {"turn_prompt": "x" * 20_001}, {"instruction": "$tools" * 3}):
        Longer.read(refused)
        with pytest.raises(ValueError, match=next(iter(refused))):
            body(**refused)


def test_mistakes_are_named():
    env = gym.make(WALK)
    with pytest.raises(TypeError, match=r"no chat option histroy; the chat options are blind, .*history"):
        ChatWrapper(env, histroy=1)
    with pytest.raises(ValueError, match="few_shot must be a whole number from 0 to 32, not 33"):
        ChatWrapper(env, few_shot=33)
    with pytest.raises(ValueError, match="no option max_token;"):
        connect("openai:m", max_token=1)
    with pytest.raises(ValueError, match="a local model has no retries"):
        connect("transformers:m", retries=1)
    with pytest.raises(ValueError, match="pictures must be a whole number"):
        gym.make("Sketchpad-Parity-v1", limits={"pictures": "many"})


def test_what_is_stored_keeps_its_bytes(tmp_path):
    connection = {"base_url": "http://localhost:1/v1", "temperature": 1, "retries": 2}
    settings = plan_run(WALK, "openai:m", tmp_path, limit=1, model=connection, chat={"blind": 1}).settings
    assert json.dumps([settings.chat, settings.model]) == (
        '[{"blind": 1}, {"server": "localhost:1/v1", "max_tokens": null, "temperature": 1, "extra": {}}]'
    )
    assert DatasetSettings(count=1).model_dump_json() == (
        '{"format":"sketchenv-dataset","version":1,"count":1,"env_id":null,"options":{},"chat":{},"dialect":"trl",'
        '"effort":1.0,"seed":0,"rationale_model":null,"rationale_share":0.1}'
    )
    limits = gym.make("Sketchpad-Parity-v1", limits={"seconds": 30}).unwrapped.settings["limits"]
    assert json.dumps(limits).startswith('{"seconds": 30, "memory_megabytes": 1024, ')
