"""verifiers' own command, training client and renderer, with a scripted server in place of vLLM."""

import base64
import contextlib
import http.server
import io
import json
import sys
import threading

import pytest
import verifiers.v1 as vf
from PIL import Image
from scripted import CASES, END, played, qwen_tokenizer
from verifiers.v1.cli.eval import main as vf_eval

WALK = "VisuoThink-Navigation-v0"


@contextlib.contextmanager
def scripted_server(tokenizer, replies):
    """Yields its address and the requests so far. A reply that is None is an error."""
    requests, remaining, pad = [], iter(replies), tokenizer.convert_tokens_to_ids("<|image_pad|>")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if (reply := next(remaining)) is None:
                return self.send_error(400)
            tokens, prompt = tokenizer.encode(reply + END), request["token_ids"]
            logprobs = {"content": [{"token": f"token_id:{token}", "logprob": -0.5} for token in tokens]}
            answer = {
                "choices": [{"token_ids": tokens, "logprobs": logprobs, "finish_reason": "stop"}],
                "prompt_token_ids": prompt,
                "mm_placeholders": {"image": [{"offset": at, "length": 1} for at, t in enumerate(prompt) if t == pad]},
            }
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps(answer).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
        server.shutdown()


@pytest.fixture
def roll_out(tmp_path, monkeypatch):
    """Returns the trace that a trainer would get for test task 0, and the requests behind it."""
    episodes, run_eval = [], vf_eval.run_eval

    async def keeping_episodes(config):
        episodes.extend(await run_eval(config))
        return []

    monkeypatch.setattr(vf_eval, "run_eval", keeping_episodes)
    monkeypatch.setattr(sys, "argv", ["vf-eval"])
    monkeypatch.chdir(tmp_path)
    qwen_tokenizer().save_pretrained("model")

    def run(env_id, replies, *flags):
        with scripted_server(qwen_tokenizer(), replies) as (url, requests):
            taskset = ["--env.taskset.env-id", env_id, "--env.taskset.split", "test", "--env.taskset.count", "1"]
            taskset += ["--env.taskset.options", json.dumps(CASES[env_id])]
            client = ["--client.type", "train", "--client.base-url", url, "--client.api-key-var", "NO_KEY"]
            client += ["--client.renderer.name", "qwen3-vl", "--model", str(tmp_path / "model")]
            vf_eval.main(["sketchenv-verifiers", *taskset, *client, "--no-push", "--no-rich", *flags])
        [trace] = episodes[0].traces
        return trace, requests

    return run


@pytest.mark.parametrize("env_id", CASES)
def test_reward_mask_and_pictures_are_those_of_the_chat_wrapper(roll_out, env_id):
    expected, tokenizer = played(env_id, task=0), qwen_tokenizer()
    trace, requests = roll_out(env_id, expected.replies)
    assert isinstance(trace, vf.Trace) and trace.ok
    assert (trace.reward, trace.metrics["score"]) == (pytest.approx(expected.reward), expected.score)

    [branch] = trace.branches  # a message that had changed would start another
    sampled = [token for token, is_sampled in zip(branch.token_ids, branch.sampled_mask, strict=True) if is_sampled]
    assert tokenizer.decode(sampled) == "".join(reply + END for reply in expected.replies)
    prompt = tokenizer.apply_chat_template(expected.prompt, add_generation_prompt=True, tokenize=False)
    assert tokenizer.decode(branch.token_ids) == prompt + expected.replies[-1] + END

    encoded = [part["url"].partition(",")[2] for part in requests[-1]["content_parts"]]
    sent = [Image.open(io.BytesIO(base64.b64decode(each))).tobytes() for each in encoded]
    assert sent == [picture.tobytes() for picture in expected.pictures]
    assert sum(branch.mm_token_type_ids) == len(sent) > 0


def test_an_episode_that_a_limit_ends_is_paid_as_it_stands(roll_out):
    expected = played(WALK, task=0, turns=2)
    trace, requests = roll_out(WALK, expected.replies, "--env.player.max-turns", "2")
    assert (len(requests), trace.ok, trace.reward) == (2, True, pytest.approx(expected.reward))


def test_a_failed_request_gives_no_score(roll_out):
    trace, _ = roll_out(WALK, ["Let me think.", None])
    assert not trace.ok and "score" not in trace.metrics
