import gymnasium as gym
import pytest
from model_server import serving, words

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.evaluation.report.blobs import Blobs
from sketchenv.evaluation.report.replays import _words
from sketchenv.runs.folder import RunFolder

FLOW, OPTIONS = "Sketchpad-MaxFlow-v1", {"budget": 1, "pad": "tools"}


@pytest.mark.parametrize(("is_bare_when_asked", "score"), [(True, 1), (False, 0)])
@pytest.mark.parametrize("method", ["cot", "vot", "executor", "interleaved", "search"])
def test_every_method_asks_again_and_resumes_and_regrades(tmp_path, method, is_bare_when_asked, score):
    env = gym.make(FLOW, split="test")
    env.reset(options={"task": 0})
    right = env.expert().arguments["answer"]
    wordy = f"I found the cut.\nANSWER: The maximum flow from the source node (8) to the sink node (11) is {right}."

    def answer(request):
        if "VOTE" in request["messages"][0]["content"]:
            return "VOTE: 1"
        is_asked = "not understood" in words(request) and request["messages"][-2]["content"] == wordy
        return right if is_asked and is_bare_when_asked else wordy

    calls = 8 if method == "search" else 2  # three rollouts that are each asked again, a vote, and the real request
    with serving(answer) as server:
        settings = {"model": {"base_url": server.url}, "method": method, "limit": 1, "options": OPTIONS}
        assert evaluate(FLOW, "openai:m", tmp_path / "run", max_calls=calls - 1, **settings)["all"]["finished"] == 0
        summary = evaluate(FLOW, "openai:m", tmp_path / "run", **settings)
    assert (summary["all"]["score"], summary["all"]["steps"], server.count) == (score, 1, calls)
    episode = RunFolder(tmp_path / "run").episode(FLOW, 0)
    assert (episode.steps[0].first_try.reply, bool(episode.steps[0].search)) == (wordy, method == "search")
    assert regrade(tmp_path / "run", tmp_path / "again") == (summary, [])
    assert RunFolder(tmp_path / "again").episode(FLOW, 0) == episode
    assert "I found the cut" in _words(episode.steps[0], Blobs())["reply"]
