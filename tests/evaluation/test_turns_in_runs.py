import json

import pytest
from helpers import cli
from model_server import serving

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.records.episode import Episode
from sketchenv.runs.folder import RunFolder

ENV, CHAT = "Easel-CircleOutline-v0", {"calls": 4, "zoom": True, "turns": 7, "history": 10}
ZOOM, UNDO = '{"tool": "zoom", "box": [0, 0, 250, 250]}', '{"tool": "undo"}'
SQUARE = json.dumps({"tool": "path", "points": [[10, 10], [990, 10], [990, 990], [10, 990], [10, 10]]})
REPLIES = [
    ZOOM,
    f"{SQUARE}\n{ZOOM}",
    '{"tool": "zoom"}',
    ZOOM,
    "\n".join([UNDO] * 4),
    f"{SQUARE}\n{{'tool': 'x'}}",
    ZOOM,
]


class Model:
    def __init__(self):
        self.requests = []

    def __call__(self, request):
        self.requests.append(request["messages"])
        is_vote = "VOTE" in request["messages"][0]["content"]
        return "VOTE: 2" if is_vote else REPLIES[sum(item["role"] == "assistant" for item in request["messages"])]


def run(server, out, chat=CHAT, **settings):
    evaluate(ENV, "openai:m", out, limit=1, chat=chat, model={"base_url": server.url}, **settings)
    return RunFolder(out).episode(ENV, 0)


def untimed(episode):
    return [step.model_copy(update={"seconds": 0}) for step in episode.steps]


def test_a_run_records_its_turns_and_resumes_after_a_kill_at_any_line(tmp_path):
    with serving(model := Model()) as server:
        whole, asked = run(server, tmp_path), list(model.requests)
        assert [len(turn.own_steps) for turn in whole.turns] == [0, 4, 0, 0, 4, 5, 0]
        assert [turn.reply.reply for turn in whole.turns] == REPLIES
        assert (whole.ending, sum(step.input_tokens for step in whole.steps)) == ("turns", 700)
        assert whole.metrics["score"] > 0

        [file], [calls] = tmp_path.glob("episodes/*/0.jsonl"), tmp_path.glob("calls/*/0.jsonl")
        lines, answers = file.read_bytes().splitlines(True), calls.read_bytes().splitlines(True)
        for kept in range(1, len(lines)):
            file.write_bytes(b"".join(lines[:kept]) + lines[kept][:20])
            turns = len(Episode.load(file).turns)
            calls.write_bytes(b"".join(answers[:turns]))
            model.requests.clear()
            assert untimed(run(server, tmp_path)) == untimed(whole)
            assert model.requests == asked[turns:]


@pytest.mark.parametrize("method", ["interleaved", "search", "cot"])
def test_regrading_leaves_a_run_of_such_turns_as_it_is(tmp_path, method):
    options = {"width": 2, "rollout": 1, "depth": 3} if method == "search" else {}
    with serving((lambda request: f"Final plan:\n{SQUARE}\n{UNDO}") if method == "cot" else Model()) as server:
        chat = {"calls": 2, "turns": 2} if method == "cot" else CHAT
        episode = run(server, tmp_path / "run", chat, method=method, agent_options=options)
    assert len(episode.own_steps) == (6 if method == "cot" else 13)
    assert [bool(turn.reply.search) for turn in episode.turns[:4]] == [method == "search"] * 3 + [False]
    assert regrade(tmp_path / "run", tmp_path / "again")[1] == []
    assert RunFolder(tmp_path / "again").episode(ENV, 0) == episode


def test_a_dataset_has_the_experts_paths(tmp_path):
    assert (
        cli("dataset", "--env", "Easel-Maze-v1", "--count", 1, "--chat", "calls=8", "--out", tmp_path).returncode == 0
    )
    [sample] = map(json.loads, next(tmp_path.glob("*.jsonl")).read_text().splitlines())
    assert '"tool": "path"' in str(sample["messages"][-1]["content"])
    assert Episode.load(tmp_path / sample["episode"]).metrics["score"] == 1
