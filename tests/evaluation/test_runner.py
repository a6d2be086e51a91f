import collections
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, TESTS, cli
from model_server import pictures, serving, words
from oracles import display_p3
from PIL import Image

from sketchenv import Episode, similarity
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.results import write_results
from sketchenv.models import ProviderRefusal
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError

ENV, TASKS, BUDGET, KEY = "Easel-Programmatic-v0", 4, 8, "sk-canary-0123456789"


class ExpertScript:
    """Knows a request's task from its reference, and replies with the stroke that the expert made there."""

    def __init__(self):
        self.calls, self.scores, self.asked = {}, [], collections.Counter()
        env = gym.make(ENV, split="test", budget=BUDGET)
        for task in range(TASKS):
            observation, _ = env.reset(options={"task": task})
            while env.running:
                call = env.expert(effort=0.1)
                self.calls[observation["reference"].tobytes(), observation["canvas"].tobytes(), env.steps] = task, call
                observation, *_, info = env.step(env.to_action(call))
            self.scores.append(info["score"])

    def locate(self, request):
        images, step = pictures(request), int(re.findall(r"Turn (\d+)", words(request))[-1]) - 1
        return *self.calls[images[0].tobytes(), images[-1].tobytes(), step], step

    def __call__(self, request):
        task, call, step = self.locate(request)
        self.asked[task, step] += 1
        return str(call)


@pytest.fixture
def script(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    return ExpertScript()


def run(server, out, agent="openai:m", **options):
    settings = {"limit": TASKS, "options": {"budget": BUDGET}, "model": {"base_url": server.url, "retries": 1}}
    settings["model"]["api_key_env"] = "OPENAI_API_KEY"
    return evaluate(ENV, agent, out, **{**settings, **options})["envs"][ENV]


def final_scores(out):
    return [RunFolder(out).episode(ENV, task).metrics["score"] for task in range(TASKS)]


@pytest.mark.parametrize("native_tools", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_strokes_through_an_sdk_score_exactly_as_arrays(tmp_path, script, provider, native_tools):
    with serving(script) as server:
        summary = run(server, tmp_path, f"{provider}:m", chat={"native_tools": native_tools, "history": 1})
        assert run(server, tmp_path, f"{provider}:m", chat={"native_tools": native_tools, "history": 1}) == summary
    assert final_scores(tmp_path) == script.scores
    assert server.count == summary["calls"] == TASKS * BUDGET
    assert (summary["input_tokens"], summary["output_tokens"]) == (100 * server.count, 7 * server.count)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_failures_and_a_kill_change_no_score_and_repeat_no_finished_call(tmp_path, script, provider):
    halfway = threading.Event()

    def answer(request):
        if len(script.asked) >= TASKS * BUDGET // 2:
            halfway.set()
        return script(request)

    with serving(answer, failure_rate=0.3) as server:
        arguments = ["eval", ENV, "--agent", f"{provider}:m", "--base-url", server.url, "--out", tmp_path]
        arguments += ["--limit", TASKS, "--set", f"budget={BUDGET}", "--timeout", 2, "--retries", 20]
        arguments += ["--api-key-env", "OPENAI_API_KEY"]
        with subprocess.Popen([sys.executable, "-m", "sketchenv", *map(str, arguments)]) as process:
            assert halfway.wait(120)
            process.kill()
        recorded = [(task, RunFolder(tmp_path).episode(ENV, task)) for task in range(TASKS)]
        finished = {(task, step) for task, episode in recorded if episode for step in range(len(episode.steps))}
        assert len(script.asked) - TASKS <= len(finished) < TASKS * BUDGET
        before = script.asked.copy()
        done = cli(*arguments)
    assert done.returncode == 0, done.stderr
    assert final_scores(tmp_path) == script.scores
    assert all(script.asked[call] == before[call] for call in finished)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_an_answer_outlives_a_step_that_was_cut_short(tmp_path, script):
    with serving(script) as server:
        run(server, tmp_path)
        for task, length in ((0, -30), (1, 40)):
            record = tmp_path / "episodes" / ENV / f"{task}.jsonl"
            record.write_bytes(record.read_bytes()[:length])
        run(server, tmp_path)
    assert (server.count, final_scores(tmp_path)) == (TASKS * BUDGET, script.scores)


@pytest.fixture
def unsynced(tmp_path, monkeypatch):
    """Lists the logs that a power cut could shorten now."""
    sizes, fsync = {}, os.fsync

    def noting(descriptor):
        status = os.fstat(descriptor)
        fsync(descriptor)
        sizes[status.st_ino] = status.st_size

    def names():
        logs = {file.relative_to(tmp_path): file.stat() for file in tmp_path.glob("*/*/0.*")}
        return {name.parts[0] + name.suffix for name, now in logs.items() if sizes.get(now.st_ino) != now.st_size}

    monkeypatch.setattr(os, "fsync", noting)
    return names


@pytest.mark.parametrize("cap", [{}, {"max_calls": 100}, {"max_cost": 100, "price": "1,1"}])
def test_answers_and_capped_requests_are_synced_before_the_next_call(tmp_path, script, unsynced, cap):
    at_risk, logged = set(), []

    def answer(request):
        at_risk.update(unsynced())
        logged.append(next(tmp_path.glob("calls/*/0.requests")).read_text().count("sent"))
        return script(request)

    with serving(answer) as server:
        run(server, tmp_path, limit=1, **cap)
    assert logged == list(range(1, BUDGET + 1))
    assert at_risk <= ({"episodes.jsonl"} if cap else {"episodes.jsonl", "calls.requests"})
    assert not unsynced()


def test_each_move_of_a_users_agent_is_synced_before_the_next(tmp_path, monkeypatch, unsynced):
    at_risk = []

    class Paying:
        def reset(self, env, seed):
            pass

        def act(self, observation):
            at_risk.append(unsynced())
            return np.zeros(13)

    monkeypatch.setattr("helpers.Paying", Paying, raising=False)
    evaluate(ENV, "helpers:Paying", tmp_path, limit=1, options={"budget": 4})
    assert at_risk == [set()] * 4


def test_a_resumed_episode_sends_the_same_history(tmp_path, script):
    last_requests = []
    for folder, caps in (("straight", [None]), ("stopped", [5, None])):
        with serving(lambda request: "Well. " + script(request)) as server:
            for cap in caps:
                run(server, tmp_path / folder, limit=1, chat={"history": 4}, max_calls=cap)
        last_requests.append(server.last_request)
    assert last_requests[0] == last_requests[1]


def test_max_calls_caps_the_whole_run(tmp_path, script):
    with serving(script) as server:
        for _ in range(2):
            summary = run(server, tmp_path, max_calls=5)
        assert (server.count, summary["unfinished"], summary["failed"], summary["score"]) == (5, TASKS, 0, None)
        run(server, tmp_path)
    assert (server.count, final_scores(tmp_path)) == (TASKS * BUDGET, script.scores)


def test_a_failed_episode_is_counted_apart_and_tried_again(tmp_path, script):
    def flaky(request):
        task, _, step = script.locate(request)
        return (500, {"error": f"down, {KEY}"}) if (task, step) == (1, 3) else script(request)

    with serving(flaky) as server:
        summary = run(server, tmp_path)
        assert (summary["episodes"], summary["finished"], summary["failed"]) == (4, 3, 1)
        assert summary["score"] == pytest.approx(np.mean(np.delete(script.scores, 1)))
        row = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))[1]
        assert (row["status"], row["score"], row["steps"]) == ("failed", "", "3")
        assert "down" in row["error"]
        assert KEY not in row["error"]
        server.script = script
        assert run(server, tmp_path)["failed"] == 0
    assert set(script.asked.values()) == {1}


def test_a_wrong_model_stops_the_run_and_leaves_the_folder_usable(tmp_path, script):
    with serving(lambda request: script(request) if request["model"] == "m" else (404, {})) as server:
        with pytest.raises(ProviderRefusal, match="404"):
            run(server, tmp_path, "openai:typo", concurrency=1)
        assert server.count == 1
        assert run(server, tmp_path)["finished"] == TASKS


def test_a_folder_takes_only_its_own_run(tmp_path):
    evaluate(ENV, "random", tmp_path, limit=2)
    kept = (tmp_path / "summary.json").read_bytes()
    changes = {"agent was": {"agent": "blank"}, "seed": {"seed": 1}, "options": {"options": {"size": 32}}}
    for cause, change in {**changes, "leaves out": {"limit": 1}}.items():
        with pytest.raises(RunError, match=cause):
            evaluate(**{"target": ENV, "agent": "random", "out": tmp_path, "limit": 2, **change})
    with RunFolder(tmp_path).claim(RunFolder(tmp_path).settings()):
        assert "in use" in cli("eval", ENV, "--agent", "random", "--limit", 2, "--out", tmp_path).stderr
    assert (tmp_path / "summary.json").read_bytes() == kept
    assert evaluate(ENV, "random", tmp_path, limit=3)["all"]["finished"] == 3


def test_changed_pictures_are_refused(tmp_path):
    arguments = {"agent": "blank", "out": tmp_path / "run", "options": {"references": str(tmp_path / "a.png")}}
    Image.new("RGB", (64, 64), "red").save(tmp_path / "a.png")
    evaluate(ENV, **arguments)
    Image.new("RGB", (64, 64), "blue").save(tmp_path / "a.png")
    with pytest.raises(RunError, match="has changed"):
        evaluate(ENV, **arguments)


@pytest.mark.parametrize("size", [64, [100, 30], [17, 90]])
def test_the_fills_are_flat(tmp_path, size):
    for agent in ("blank", "mean-fill", "dominant-fill"):
        evaluate(ENV, agent, tmp_path / agent, limit=1, options={"size": size})
        episode = RunFolder(tmp_path / agent).episode(ENV, 0)
        reference, canvas = episode.problem()["reference"], list(episode.frames())[-1]
        colours, counts = np.unique(reference.reshape(-1, 3), axis=0, return_counts=True)
        expected = {"blank": 255, "mean-fill": reference.mean((0, 1)), "dominant-fill": colours[counts.argmax()]}
        assert abs(canvas.astype(int) - expected[agent]).max() <= (2 if agent == "dominant-fill" else 0.5)
        assert episode.metrics["score"] == similarity(canvas, reference).score


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_any_env_gives_the_same_run_at_any_concurrency(tmp_path, env_id):
    one, two = (
        evaluate(env_id, "random", tmp_path / str(n), limit=2, options={"budget": 4}, concurrency=n) for n in (1, 2)
    )
    assert one["all"]["finished"] == 2
    assert one["all"]["figures"] == two["all"]["figures"]


def test_a_users_class_from_the_working_folder(tmp_path):
    (tmp_path / "mine.py").write_text("""
class Talker:
    chat = privileged = True
    def __init__(self, text): self.text = text
    def reset(self, env, seed): self.task = env.unwrapped.task
    def act(self, messages):
        if self.task == 1: raise RuntimeError("=HYPERLINK(1)")
        return self.text + messages[0]["role"]
""")
    arguments = ["--agent", "mine:Talker", "--agent-set", "text==1+1", "--limit", 2, "--out", "run"]
    done = cli("eval", ENV, *arguments, cwd=tmp_path)
    assert done.returncode == 3
    assert all(text in done.stdout for text in ("privileged", "1 failed", "Edge IoU"))
    assert Episode.load(tmp_path / "run/episodes" / ENV / "0.jsonl").steps[0].reply == "=1+1system"
    cells = [cell for row in csv.reader((tmp_path / "run/episodes.csv").read_text().splitlines()) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "eesel"}, "neither a suite"),
        ({"agent": "mean"}, "it has blank"),
        ({"agent": "gpt-5"}, "as in openai:MODEL"),
        ({"method": "cot"}, "needs a model"),
        ({"options": {"level": "1,2"}}, "a list such as"),
        ({"target": "Sketchpad-Parity-v1", "options": {"limits": {"second": 1}}}, "one of 'seconds'"),
        ({"agent": "nowhere:Agent"}, "cannot load"),
        ({"options": {"sise": 3}}, "sise"),
        ({"options": {"split": "train"}}, "endless"),
        ({"chat": {"histroy": 1}}, "no chat option"),
        ({"agent_options": {"efort": 1}}, "efort"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(**{"target": ENV, "agent": "blank", "out": tmp_path / "run", **change})
    assert not (tmp_path / "run").exists()


def test_a_stored_version_1_run_gives_its_stored_summary(tmp_path):
    shutil.copytree(TESTS / "stored" / "run-v1", tmp_path / "run")
    stored = json.loads((tmp_path / "run" / "summary.json").read_text())["all"]
    summary = write_results(RunFolder(tmp_path / "run"))["all"]
    assert all(summary[key] == stored[key] for key in stored if key != "figures")


def test_a_run_that_holds_a_photo_without_its_profile_still_resumes(tmp_path):
    arguments = {"agent": "blank", "out": tmp_path / "run", "options": {"references": str(tmp_path / "a.png")}}
    Image.new("RGB", (64, 64), (200, 30, 30)).save(tmp_path / "a.png")
    summary = evaluate(ENV, **arguments)
    Image.new("RGB", (64, 64), (200, 30, 30)).save(tmp_path / "a.png", icc_profile=display_p3())
    assert evaluate(ENV, **arguments) == summary
    Image.new("RGB", (64, 64), (201, 30, 30)).save(tmp_path / "a.png", icc_profile=display_p3())
    with pytest.raises(RunError, match="has changed"):
        evaluate(ENV, **arguments)
