"""The report, in headless Chromium."""

import numpy as np
import pytest
from helpers import ENV_IDS
from model_server import serving
from playwright.sync_api import expect

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report
from sketchenv.runs.folder import RunFolder

ENV, OPTIONS = "Easel-Programmatic-v0", {"budget": 6}
HOSTILE = '</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"><!--'
CANVAS_PIXELS = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"


class Hostile:
    chat = True

    def reset(self, env, seed):
        self.env = env.unwrapped

    def act(self, messages):
        if self.env.task == 2:
            raise RuntimeError(HOSTILE)
        return HOSTILE + str(self.env.expert(effort=0.05))


@pytest.fixture
def visit(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or problems.append(request.url))

    def go(*runs):
        page.goto(write_report(runs).as_uri())
        expect(page.locator("#viewer")).to_be_visible()
        return page

    yield go
    page.close()
    assert problems == []


def test_the_page_compares_runs_and_replays_exact_frames(tmp_path, visit, monkeypatch):
    monkeypatch.setattr("helpers.Hostile", Hostile, raising=False)
    talker = evaluate(ENV, "helpers:Hostile", tmp_path / "<b>talker", limit=3, options=OPTIONS)["all"]
    evaluate(ENV, "expert", tmp_path / "expert", limit=3, options=OPTIONS)
    page = visit(tmp_path / "<b>talker", tmp_path / "expert")

    rows = page.locator(".leaderboard tr")
    assert all(
        text in rows.filter(has_text="<b>talker").inner_text() for text in (f"{talker['score']:.3f}", "1 failed")
    )
    assert "privileged" in rows.filter(has_text="expert").inner_text()
    assert rows.filter(has_text="mean-fill").count() == 1
    ours, theirs = (
        [RunFolder(tmp_path / run).episode(ENV, task) for task in (0, 1)] for run in ("<b>talker", "expert")
    )
    gap = np.mean([a.metrics["score"] - b.metrics["score"] for a, b in zip(ours, theirs, strict=True)])
    assert f"{gap:+.3f}" in page.locator(".differences tr").nth(1).inner_text()

    page.locator(".gallery button").nth(1).click()
    expect(page.locator("#title")).to_contain_text("task 1")
    frames = list(ours[1].frames())
    for step in (6, 0, 4, 2):
        page.locator("#slider").fill(str(step))
        shown = np.reshape(page.locator("canvas").evaluate(CANVAS_PIXELS), (64, 64, 4))
        assert np.array_equal(shown[..., :3], frames[step])
    assert page.locator("#reply").text_content() == ours[1].steps[1].reply
    assert HOSTILE in page.locator("li").inner_text()
    assert page.evaluate("window.hacked") is None


def test_a_search_shows_its_tree_vote_and_sketches_and_an_ablation_is_paired(tmp_path, visit):
    def script(request):
        return "VOTE: 2 " if "VOTE" in request["messages"][0]["content"] else "```python\nplt.plot([1, 2])\n```"

    common = {"limit": 1, "options": {"budget": 1}}
    with serving(script) as server:
        common["model"] = {"base_url": server.url}
        evaluate(
            "Sketchpad-Parity-v1", "openai:m", tmp_path / "a", method="search", agent_options={"width": 2}, **common
        )
        evaluate("Sketchpad-Parity-v1", "openai:m", tmp_path / "b", chat={"sketches": "blank"}, **common)
    page = visit(tmp_path / "a", tmp_path / "b")
    assert page.locator("#branches h3").all_inner_texts() == ["Candidate 1", "Candidate 2, chosen"]
    assert (page.locator("#branches img").count(), page.locator("#sketches img").count()) == (2, 1)
    assert "VOTE: 2" in page.locator("#vote").inner_text()
    assert all(
        mark in page.locator(".differences tr").nth(1).inner_text() for mark in ("looks ahead", "sketches hidden")
    )


def test_every_env_shows_and_other_rules_are_not_paired(tmp_path, visit):
    for env_id in ENV_IDS:
        evaluate(env_id, "random", tmp_path / env_id, limit=1, options={"budget": 2})
    evaluate(ENV, "blank", tmp_path / "longer", limit=1, options={"budget": 3})
    page = visit(*(tmp_path / name for name in [*ENV_IDS, "longer"]))
    for env_id in ENV_IDS[::-1]:
        page.locator("#groups button", has_text=env_id).click()
        expect(page.locator("#title")).to_contain_text(env_id)
    assert page.locator("section:visible .differences tr", has_text=ENV).filter(has_text="longer").count() == 0


def test_only_complete_runs_under_the_same_rules_are_ranked_together(tmp_path, visit):
    walk = "VisuoThink-Navigation-v0"
    for budget in (4, 5):
        evaluate(walk, "expert", tmp_path / f"budget-{budget}", limit=4, options={"budget": budget})
    answers = iter([(400, {"error": "context_length_exceeded"}), (400, {"error": "Odd"})] * 2)
    with serving(lambda request: next(answers)) as server:
        evaluate(walk, "openai:m", tmp_path / "broken", limit=4, options={"budget": 4}, model={"base_url": server.url})
    page = visit(*tmp_path.iterdir())
    assert [table.locator("tr").count() for table in page.locator(".ranked").all()] == [5, 5]
    assert all("4 of 4" in row for row in page.locator(".control").all_inner_texts())
    assert all(text in page.locator(".incomplete").inner_text() for text in ("broken", "2 failed", "2 context"))
    assert "overflowed" in page.locator(".remark").inner_text()
    assert page.locator(".differences .main").count() == 0  # four tasks prove nothing
