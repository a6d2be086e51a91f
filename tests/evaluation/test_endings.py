"""No episode leaves a mean because of what it holds, and all that is billed is counted."""

import csv
import json
import shutil
import time

import gymnasium as gym
import pytest
from helpers import TESTS, cli, folder_bytes
from model_server import openai_answer, pictures, serving

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report
from sketchenv.models import ProviderRefusal
from sketchenv.runs.folder import RunFolder

WALK, WRITE = "VisuoThink-Navigation-v0", "Easel-Handwriting-v1"
FILTERED = openai_answer("", None)
FILTERED["choices"][0]["finish_reason"] = "content_filter"


class Walker:
    """Solves every task, but for `trouble` in the second turn of the odd ones."""

    def __init__(self, trouble, tasks=4):
        self.trouble, self.moves = trouble, {}
        env = gym.make(WALK, split="test")
        for task in range(tasks):
            env.reset(options={"task": task})
            while env.running:
                self.moves[env.observe()["canvas"].tobytes()] = task, env.steps, str(env.expert())
                env.step(env.expert())

    def __call__(self, request):
        task, step, move = self.moves[pictures(request)[-1].tobytes()]
        return self.trouble if task % 2 and step == 1 else move


def run(server, out, env_id=WALK, retries=1, **settings):
    return evaluate(
        env_id, "openai:m", out, model={"base_url": server.url, "retries": retries}, **{"limit": 4, **settings}
    )


@pytest.mark.parametrize(
    ("trouble", "ending", "billed"),
    [
        ((400, {"error": {"code": "context_length_exceeded"}}), "context", 0),
        ((200, FILTERED), "declined", 2),
        ((400, {"error": {"code": "content_filter"}}), "declined", 2),
        ((403, {"error": {"message": "Your input was flagged"}}), "declined", 2),
    ],
)
def test_an_unanswerable_episode_counts_with_the_score_that_it_has(tmp_path, trouble, ending, billed):
    with serving(Walker(trouble)) as server:
        summary, requests = run(server, tmp_path)["envs"][WALK], server.count
        assert run(server, tmp_path)["envs"][WALK] == summary
    assert server.count == requests
    assert {name: count for name, count in summary["endings"].items() if count} == {"done": 2, ending: 2}
    assert (summary["finished"], summary["score"], summary["figures"]["invalid"]["mean"]) == (4, 0.5, 0)
    assert (summary["steps"], summary["calls"]) == (8, 8 + 2 * billed)
    rows = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    assert [row["ending"] for row in rows] == ["done", ending] * 2
    assert len(list(RunFolder(tmp_path).episode(WALK, 1).frames())) == 3


def test_the_terminal_shows_endings_and_a_goal_in_the_last_turn_is_done(tmp_path):
    with serving(Walker((413, {}))) as server:
        arguments = ["--agent", "openai:m", "--base-url", server.url, "--limit", 2, "--set", "budget=3"]
        done = cli("eval", WALK, *arguments, "--out", tmp_path)
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("Ending: done", "Ending: context", "overflowed"))


def test_timeouts_count_against_the_cap_and_refused_requests_do_not(tmp_path):
    with serving(lambda request: time.sleep(0.5) or "Late") as server:
        model = {"base_url": server.url, "timeout": 0.1, "retries": 3}
        for _ in range(2):
            summary = evaluate(WALK, "openai:m", tmp_path / "slow", limit=4, model=model, max_calls=4)
        assert (server.count, summary["all"]["calls"]) == (4, 4)
        answers = iter([(429, {}), "Hmm"] * 9)
        server.script = lambda request: next(answers)
        assert run(server, tmp_path / "busy", limit=1, max_calls=4)["all"]["steps"] == 4


def test_a_spent_cap_keeps_the_cause_of_a_failure(tmp_path):
    with serving(Walker((500, {"error": "down"}))) as server:
        calls = run(server, tmp_path)["all"]["calls"]
        assert run(server, tmp_path, max_calls=calls)["all"]["failed"] == 2
    assert "down" in RunFolder(tmp_path).failure(WALK, 1)


def test_a_run_stops_when_its_first_episodes_all_fail_alike(tmp_path):
    with serving(lambda request: (400, {"error": f"Nope (request r{server.count}x)"})) as server:
        with pytest.raises(ProviderRefusal, match=r"failed alike.*Nope"):
            run(server, tmp_path, limit=50, concurrency=1)
        assert server.count == 4
        server.script = Walker("Hmm", 8)
        assert run(server, tmp_path, limit=8, options={"budget": 1})["all"]["finished"] == 8


def test_a_judges_calls_are_capped_its_silence_is_an_ending_and_its_password_is_in_no_file(tmp_path):
    with serving(lambda request: "<text>hello</text>") as server:
        options = {"judge": "openai:j", "judge_url": server.url.replace("//", "//user:canary@") + "?key=canary"}
        summary = evaluate(WRITE, "expert", tmp_path, limit=3, options=options, max_calls=1, concurrency=1)["all"]
        assert (server.count, summary["calls"], summary["finished"]) == (1, 1, 1)
        assert server.last_headers["Authorization"].startswith("Basic")
        server.script = lambda request: "I would rather not say."
        summary = evaluate(WRITE, "expert", tmp_path, limit=3, options=options)["all"]
    assert (summary["endings"]["declined"], summary["score"], summary["calls"]) == (2, 1 / 3, server.count)
    write_report([tmp_path])
    assert not any(b"canary" in data for data in folder_bytes(tmp_path).values())


def test_search_goes_on_without_a_temperature_and_says_so(tmp_path):
    refusal = 400, {"error": {"message": "`temperature` is deprecated for this model."}}
    with serving(lambda request: refusal if "temperature" in request else "Hmm") as server:
        summary = run(server, tmp_path, limit=1, method="search", options={"budget": 1})
    assert summary["all"]["finished"] == 1
    assert "temperature" in summary["notes"][0]
    assert summary["notes"][0].replace("'", "&#39;") in write_report([tmp_path]).read_text()


def test_ray_is_never_started(tmp_path, monkeypatch):
    monkeypatch.setattr("sketchenv.evaluation.runner.run_jobs", None)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(ValueError, match="RAY_ADDRESS"):
        evaluate(WALK, "expert", tmp_path / "run", ray="auto")
    assert not (tmp_path / "run").exists()


def test_a_run_of_the_first_release_reports_and_resumes(tmp_path):
    shutil.copytree(TESTS / "stored" / "run-v1-answers", out := tmp_path / "run")
    before = {name: data for name, data in folder_bytes(out).items() if name.suffix == ".jsonl"}
    write_report([out])
    with serving(lambda request: "ANSWER: yes TERMINATE") as server:
        settings = json.loads((out / "run.json").read_text())
        settings["model"]["server"] = server.url.removeprefix("http://")
        (out / "run.json").write_text(json.dumps(settings))
        summary = run(server, out, "Sketchpad-Connectivity-v0", limit=6)["all"]
    assert (server.count, summary["calls"], summary["finished"], summary["score"]) == (2, 12, 6, 0.5)
    assert all((out / name).read_bytes().startswith(data) for name, data in before.items())


def test_stopped_turns_are_counted(tmp_path):
    with serving(lambda request: "```python\nwhile True: pass\n```") as server:
        options = {"budget": 1, "limits": {"seconds": 0.2}}
        summary = run(server, tmp_path, "Sketchpad-Parity-v1", limit=2, options=options)["all"]
    assert (summary["finished"], summary["stopped_turns"]) == (2, 2)


def test_a_token_limit_that_no_prompt_fits_under_stops_the_run(tmp_path):
    complaint = {"error": {"message": "max_tokens=32000 cannot be greater than max_model_len=8192"}}
    with serving(lambda request: (400, complaint)) as server, pytest.raises(ProviderRefusal, match="max_tokens"):
        evaluate(WALK, "openai:m", tmp_path, limit=2, model={"base_url": server.url, "max_tokens": 32000})


def test_a_reply_that_the_server_broke_off_is_not_played(tmp_path):
    aborted = openai_answer('Maybe {"tool": "move", "direction": "up", "steps": 1} and', None)
    aborted["choices"][0]["finish_reason"] = "abort"
    with serving(lambda request: (200, aborted)) as server:
        summary = run(server, tmp_path, retries=0, limit=1)["all"]
    assert (summary["failed"], summary["steps"]) == (1, 0)


def test_an_error_of_any_layout_inside_a_200_is_quoted(tmp_path):
    with serving(lambda request: (200, {"choices": None, "base_resp": {"status_msg": "try later"}})) as server:
        run(server, tmp_path, retries=0, limit=1)
    assert "try later" in RunFolder(tmp_path).failure(WALK, 0)
