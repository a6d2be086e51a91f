"""A real llama.cpp on loopback. SKETCHENV_GGUF names a small chat model, and llama-server must be on the PATH."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from sketchenv.chat.messages import message
from sketchenv.evaluation import evaluate
from sketchenv.models import ContextOverflow, ProviderError, ProviderRefusal, connect

pytestmark = pytest.mark.skipif(not os.environ.get("SKETCHENV_GGUF"), reason="set SKETCHENV_GGUF to a model's file")
WALK, CONTEXT = "VisuoThink-Navigation-v0", 1024


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--offline", "--model", os.environ["SKETCHENV_GGUF"], "--host", "127.0.0.1"]
    command += ["--port", port, "--ctx-size", CONTEXT, "--parallel", 2, "--kv-unified", "--threads", 1]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as server:
        try:
            patience = urllib3.Retry(200, backoff_factor=0.5, backoff_max=0.5, status_forcelist=[503])
            urllib3.request("GET", f"http://127.0.0.1:{port}/health", retries=patience)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_full_shared_cache_is_no_overflow_and_a_long_prompt_is(url):
    def ask(word, count=600):
        try:
            return model.complete([message("user", [f"{word} " * count])])
        except ProviderError as error:
            return error

    model = connect("openai:m", base_url=url, max_tokens=64, retries=0, extra={"ignore_eos": True})
    assert type(ask("red", 2 * CONTEXT)) is ContextOverflow
    with ThreadPoolExecutor(2) as threads:
        errors = [each for each in threads.map(ask, ["cat", "dog"]) if isinstance(each, Exception)]
    assert {type(error) for error in errors} == {ProviderError}
    assert "--ctx-size" in str(errors[0])


def test_a_model_without_vision_stops_the_run(url, tmp_path):
    with pytest.raises(ProviderRefusal, match="--mmproj"):
        evaluate(WALK, "openai:m", tmp_path, limit=1, model={"base_url": url})


def test_a_reply_that_the_cap_cuts_is_not_played(url, tmp_path):
    settings = {"limit": 1, "method": "executor", "options": {"level": 1}, "price": "0,1000", "max_cost": 0.3}
    model = {"base_url": url, "extra": {"ignore_eos": True}}
    total = evaluate(WALK, "openai:m", tmp_path, model=model, **settings)["all"]
    assert (total["calls"], total["steps"], total["unfinished"]) == (1, 0, 1)
    assert 0.29 < total["cost"] <= 0.3


def test_a_conversation_that_grows_is_played(url, tmp_path):
    settings = {"limit": 1, "method": "executor", "options": {"level": 1, "budget": 3}}
    total = evaluate(WALK, "openai:m", tmp_path, model={"base_url": url, "max_tokens": 16}, **settings)["all"]
    assert (total["steps"], total["endings"]["budget"]) == (3, 1)
