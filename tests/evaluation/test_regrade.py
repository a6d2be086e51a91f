import json

import gymnasium as gym
import pytest
from helpers import TESTS, cli, folder_bytes
from model_server import serving

from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Reply
from sketchenv.envs.sketchpad.question import QuestionEnv
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.tools import ToolCall

OLD_RUN, ENV, WALK = TESTS / "stored" / "run-v1-answers", "Sketchpad-Connectivity-v0", "VisuoThink-Navigation-v0"


def test_a_run_of_the_first_release_is_regraded_and_then_finished(tmp_path):
    before, out = folder_bytes(OLD_RUN), tmp_path / "new"
    done = cli("regrade", OLD_RUN, "--out", out)
    assert (done.returncode, folder_bytes(OLD_RUN)) == (3, before)
    assert "1 episode changed, and 2 cannot be settled" in done.stdout
    found = json.loads((out / "regrade.json").read_text())
    assert [(each["task"], each["turn"]) for each in found["unsettled"]] == [(0, 1), (3, 1)]
    changed = [(each["task"], each["old_score"], each["new_score"]) for each in found["changed"]]
    assert changed == [(4, None, 0)]
    for task in (1, 2, 5):  # whose refusals stand, for the model had another turn
        assert RunFolder(out).episode(ENV, task) == RunFolder(OLD_RUN).episode(ENV, task)
    with pytest.raises(RunError, match="already holds"):
        regrade(OLD_RUN, out)

    with serving(lambda request: "ANSWER: no TERMINATE") as server:
        settings = json.loads((out / "run.json").read_text())
        settings["model"]["server"] = server.url.removeprefix("http://")
        (out / "run.json").write_text(json.dumps(settings))
        summary = evaluate(ENV, "openai:m", out, limit=6, model={"base_url": server.url})["all"]
    assert (server.count, summary["finished"], summary["endings"]["context"]) == (3, 6, 1)
    assert RunFolder(out).episode(ENV, 3).steps[0].feedback == "Output:\n1"


@pytest.mark.parametrize("method", ["interleaved", "cot", "search"])
def test_each_method_is_unchanged_by_its_own_reader_and_follows_a_new_one(tmp_path, method, monkeypatch):
    env, moves = gym.make(WALK, split="test"), []
    env.reset(options={"task": 0})
    while env.running:
        env.step(move := env.expert())
        moves.append(str(move))

    def answer(request):
        turn = sum(item["role"] == "assistant" for item in request["messages"])
        return (
            "VOTE: 2"
            if "VOTE" in request["messages"][0]["content"]
            else "\n".join(moves)
            if method == "cot"
            else moves[turn % 3]
        )

    settings = {"limit": 1, "method": method, "options": {"budget": 3}}
    with serving(answer) as server:
        summary = evaluate(WALK, "openai:m", tmp_path / "now", model={"base_url": server.url}, **settings)
        with monkeypatch.context() as old_reader:
            old_reader.setattr(Dialogue, "read_call", lambda *_: ToolCall(error="No call."))
            old_reader.setattr(Dialogue, "read_plan", lambda *_, **__: [ToolCall(error="No call.")])
            evaluate(WALK, "openai:m", tmp_path / "then", model={"base_url": server.url}, **settings)
    assert regrade(tmp_path / "now", tmp_path / "same") == (summary, [])
    [change] = regrade(tmp_path / "then", tmp_path / "other")[1]
    assert change == (WALK, 0, 1, 0, 1 if method == "cot" else None, 0)


@pytest.mark.parametrize(
    ("method", "budget", "is_cut"), [("cot", 10, True), ("interleaved", 1, True), ("interleaved", 2, False)]
)
def test_an_answer_that_was_never_asked_for_again_is_cut_if_the_model_had_no_other_turn(
    tmp_path, monkeypatch, method, budget, is_cut
):
    settings = {"limit": 1, "method": method, "options": {"budget": budget, "pad": "tools"}}
    replies = iter(["ANSWER: Based on the drawing, no.", "no"])
    with serving(lambda request: next(replies)) as server, monkeypatch.context() as old_release:
        old_release.setattr(QuestionEnv, "ask_again", lambda *_: "")
        evaluate(ENV, "openai:m", tmp_path / "old", model={"base_url": server.url}, **settings)
    assert regrade(tmp_path / "old", tmp_path / "new")[1] == [(ENV, 0, 1, 0, None, 0)] * is_cut


class Talker:
    chat = True

    def reset(self, env, seed):
        pass

    def act(self, messages):
        return Reply(text="Hmm" if len(messages) == 2 else "ANSWER: no TERMINATE", output_tokens=3)


@pytest.mark.parametrize("agent", ["random", "helpers:Talker"])
def test_agents_without_saved_calls(tmp_path, agent, monkeypatch):
    monkeypatch.setattr("helpers.Talker", Talker, raising=False)
    summary = evaluate(ENV, agent, tmp_path / "run", limit=3)
    assert regrade(tmp_path / "run", tmp_path / "again") == (summary, [])


def test_calls_that_are_cut_stay_on_the_bill(tmp_path):
    paid = sum(len(log.read_text().splitlines()) for log in OLD_RUN.glob("calls/*/*.jsonl"))
    assert regrade(OLD_RUN, tmp_path)[0]["all"]["calls"] == paid


def test_a_judges_reading_is_kept(tmp_path):
    evaluate("Easel-Handwriting-v1", "expert", tmp_path / "old", limit=1)
    assert regrade(tmp_path / "old", tmp_path / "new")[1] == []
    assert "read 'HELLO'" in RunFolder(tmp_path / "new").episode("Easel-Handwriting-v1", 0).steps[-1].feedback
