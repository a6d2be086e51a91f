"""Turns of many steps, or of none, in a run's results and in its report."""

import csv
import dataclasses
import json
import re
import shutil
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
from helpers import TESTS, cli
from model_server import openai_answer, pictures, serving
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from report_page import canvas_of, number, table_of, visit, watched_page

from sketchenv import Reply, ToolCall
from sketchenv.cli.summaries import print_summary
from sketchenv.evaluation import evaluate, regret
from sketchenv.evaluation.report import make_report, write_report
from sketchenv.evaluation.results import write_results
from sketchenv.records.export import writer_for
from sketchenv.runs.folder import RunFolder

OUTLINE, ASK = "Easel-CircleOutline-v0", "Sketchpad-Connectivity-v0"
CHAT = {"calls": 4, "zoom": True, "turns": 6}
CORNERS = [[100, 100], [900, 100], [900, 900], [100, 900], [100, 100]]
SQUARE, UNDO = json.dumps({"tool": "path", "points": CORNERS}), '{"tool": "undo"}'
ZOOM, BAD_ZOOM = '{"tool": "zoom", "box": [0, 0, 500, 250]}', '{"tool": "zoom"}'
GRAPH = '{"tool": "draw_graph", "layout": "circle", "nodes": [], "edges": []}'
CUT_OFF = Reply(text="Let me th", truncated=True)
# They take 0, 4, 0, 2, 1 and 0 steps.
REPLIES = [ZOOM, f"<b>A box</b>\n{SQUARE}\n{ZOOM}", BAD_ZOOM, f'{UNDO}\n{{"tool": "x"}}\n{UNDO}', CUT_OFF, ZOOM]


@pytest.fixture(scope="module")
def page(browser):
    with watched_page(browser) as page:
        yield page


def say(replies, env_id, out, **settings):
    """Run an agent that gives these replies, each of which costs 10 tokens in and 1 out."""

    class Script:
        chat = True

        def reset(self, env, seed):
            self.replies = iter(replies)

        def act(self, messages):
            reply = next(self.replies)
            fields = vars(reply) if isinstance(reply, Reply) else {"text": reply}
            return Reply(**fields | {"input_tokens": 10, "output_tokens": 1})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("helpers.Script", Script, raising=False)
        return evaluate(env_id, "helpers:Script", out, **{"limit": 1} | settings)


def counts_in(file):
    row = next(csv.DictReader(file.read_text().splitlines()))
    return [int(row[name]) for name in ("steps", "turns", "sketches", "zooms", "pictures")]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    say(REPLIES, OUTLINE, folder / "many", chat=CHAT, options={"budget": 9})
    say([UNDO] * 9, OUTLINE, folder / "plain", options={"budget": 9})
    write_report(folder)
    return folder


def test_results_count_turns_and_what_the_last_one_spent(runs, capsys):
    summary = json.loads((runs / "many/summary.json").read_text())
    total, means = summary["all"], {name: each["mean"] for name, each in summary["all"]["figures"].items()}
    assert (total["input_tokens"], total["output_tokens"], total["endings"]["turns"]) == (60, 6, 1)
    seconds = sum(step.seconds for step in RunFolder(runs / "many").episode(OUTLINE, 0).steps)
    assert total["seconds"] == pytest.approx(seconds, abs=6e-4)
    for name in ("episodes", "summary", "levels"):
        assert counts_in(runs / f"many/{name}.csv") == [7, 6, 0, 3, 0]
    shares = {"invalid": 2 / 7, "invalid_cut_off": 1 / 7, "invalid_turns": 3 / 6, "truncated": 1 / 6, "repeated": 0}
    assert {name: means[name] for name in shares} == pytest.approx(shares)
    print_summary(summary)
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"Steps in all 7", "Turns in all 6", "Zooms in all 3", "Ending: turns 1", "Invalid turns 0.500"} <= lines
    assert "invalid_turns" not in json.loads((runs / "plain/summary.json").read_text())["all"]["shown"]


@pytest.mark.parametrize(("finish", "steps"), [("stop", 5), ("length", 2)])
def test_a_plan_is_one_turn(tmp_path, page, finish, steps):
    answer = openai_answer(f"Final plan:\n{SQUARE}", None)
    answer["choices"][0]["finish_reason"] = finish
    with serving(lambda request: (200, answer)) as server:
        settings = {"limit": 1, "chat": {"calls": 2}, "model": {"base_url": server.url}}
        total = evaluate(OUTLINE, "openai:m", tmp_path, method="cot", **settings)["all"]
    assert (total["steps"], total["turns"], total["figures"]["truncated"]["mean"]) == (steps, 1, finish == "length")
    visit(page, make_report([tmp_path], tmp_path, "none").page)
    expect(page.locator(".turn-name")).to_have_text(f"Turn 1 of 1: steps 1 to {steps}")
    expect(page.locator(".reply")).to_contain_text("Final plan")


@pytest.mark.parametrize(
    ("pad", "drawings", "expected"),
    [
        ("tools", [f"{GRAPH}\n{ZOOM}\n{ZOOM}", BAD_ZOOM], [5, 3, 1, 2, 0]),
        (
            "code",
            ["```python\nfor n in 1, 2:\n  plt.plot([0, n]); plt.show()\n```", "```python\n1\n```"],
            [3, 3, 2, 0, 0],
        ),
    ],
)
def test_a_questions_sketches_and_zooms_are_counted_apart(tmp_path, pad, drawings, expected):
    say([*drawings, "ANSWER: yes TERMINATE"], ASK, tmp_path, chat={"calls": 3}, options={"pad": pad})
    assert counts_in(tmp_path / "episodes.csv") == expected


def test_a_run_of_an_earlier_release_has_a_turn_for_each_step(tmp_path):
    shutil.copytree(TESTS / "stored/run-v1", tmp_path, dirs_exist_ok=True)
    old, new = json.loads((tmp_path / "summary.json").read_text())["all"], write_results(RunFolder(tmp_path))["all"]
    assert new["turns"] == new["steps"] == old["steps"] > 0
    for name in ("invalid", "truncated", "repeated"):
        assert new["figures"][name]["mean"] == pytest.approx(old["figures"][name]["mean"])


def test_a_run_is_tagged_and_its_turns_stand_beside_its_steps(runs, page):
    rows = table_of(visit(page, runs / "report.html"), "ranked")
    assert all(tag in rows["many"]["Agent"] for tag in ("4 moves a turn", "zoom", "at most 6 turns"))
    assert [[number(rows[run][name]) for name in ("Steps", "Turns", "Zooms")] for run in ("many", "plain")] == [
        [7, 6, 3],
        [9, 9, 0],
    ]
    assert "1 out of turns" in rows["many"]["Finished"]
    expect(page.locator("section:visible .remark", has_text="not like for like")).to_have_count(1)


def test_the_replay_groups_steps_by_turn_and_shows_each_view(runs, page):
    visit(page, runs / "report.html")
    episode = RunFolder(runs / "many").episode(OUTLINE, 0)
    expect(page.locator(".verdict")).to_contain_text("ran out of turns after 7 steps in 6 turns")
    shown = {
        0: ["1 of 6: no step"],
        4: ["2 of 6: steps 1 to 4", "3 of 6: no step"],
        6: ["4 of 6: steps 5 to 6"],
        7: ["5 of 6: step 7", "6 of 6: no step"],
    }
    page.locator("#slider").fill("0")
    turns, frames = iter(episode.turns), list(episode.frames())
    for step, names in shown.items():
        expect(page.locator("#position")).to_have_text(f"Step {step} of 8")
        assert page.locator(".turn-name").all_inner_texts() == [f"Turn {name}" for name in names]
        own = [next(turns).reply for _ in names]
        assert page.locator(".reply").all_text_contents() == [reply.reply for reply in own]
        assert page.locator(".account").all_text_contents() == [reply.told for reply in own if reply.told]
        assert page.locator(".marks .view").count() == page.locator(".crop").count() == (step != 6)
        assert np.array_equal(canvas_of(page), frames[step])
        page.get_by_role("button", name="Next turn").click()
    expect(page.locator(".call")).to_contain_text("only ends the episode")

    page.locator("#slider").fill("2")
    assert page.locator(".turn-name").all_inner_texts() == ["Turn 2 of 6: steps 1 to 4"]
    assert page.locator(".marks .view").get_attribute("d") == "M0,0H0.5V0.25H0Z"
    crop, (height, width) = canvas_of(page, 1), frames[2].shape[:2]
    part = Image.fromarray(frames[2][: height // 4, : width // 2]).resize(crop.shape[1::-1], Image.Resampling.BILINEAR)
    assert np.abs(crop.astype(int) - part).mean() < 2 < np.std(crop)


def test_a_replys_picture_stands_beside_its_strokes(tmp_path, page, monkeypatch):
    env = gym.make(OUTLINE).unwrapped
    strokes = [ToolCall("brush_stroke", dict.fromkeys(("start", "control", "end"), point)) for point in CORNERS[:3]]
    monkeypatch.setattr(type(env), "dialogue", dataclasses.replace(env.dialogue, read_picture=lambda *_: strokes))
    picture = Image.new("P", (1200, 600), "white")
    ImageDraw.Draw(picture).rectangle((100, 100, 900, 500), outline="red", width=9)
    say([Reply(images=[picture]), UNDO], OUTLINE, tmp_path, chat={"turns": 2})
    assert counts_in(tmp_path / "episodes.csv") == [4, 2, 0, 0, 1]
    visit(page, make_report([tmp_path], tmp_path, "none").page)
    expect(page.locator(".answered img")).to_have_count(0)
    page.get_by_role("button", name="Previous turn").click(click_count=2)
    expect(page.locator(".answered img")).to_have_js_property("naturalHeight", 240)
    canvas, answer = (page.locator(each).bounding_box() for each in (".frame canvas", ".answered img"))
    assert (answer["y"], answer["x"] > canvas["x"] + canvas["width"]) == (canvas["y"], True)


def test_regret_and_exports_take_such_an_episode_step_by_step(runs, tmp_path):
    episode = RunFolder(runs / "many").episode(OUTLINE, 0)
    assert list(regret(episode)) == [1, 2, 3, 4, 5, 6, 7]
    for name in ("a.gif", "a.svg"):
        writer_for(tmp_path / name)(episode)
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames >= 6
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def test_a_repeat_that_only_zooms_has_no_regret_and_still_reports(tmp_path, page):
    say(iter([SQUARE, ZOOM]), OUTLINE, tmp_path, chat=CHAT | {"turns": 1}, repeats=2, concurrency=1)
    visit(page, write_report(tmp_path))
    page.get_by_role("button", name="Next episode").click()
    expect(page.locator(".verdict")).to_contain_text("after 0 steps in 1 turn")
    expect(page.locator(".reply")).to_have_text(ZOOM)


def test_a_long_turns_words_are_stored_once(tmp_path, rng):
    words = rng.bytes(1500).hex()
    path = json.dumps({"tool": "path", "points": CORNERS[:4] * 10})
    sizes = []
    for name, reply in (("a", path), ("b", f"{words}\n{path}")):
        say([reply], OUTLINE, tmp_path / name, chat={"calls": 2, "turns": 1}, options={"budget": 40})
        sizes.append(make_report([tmp_path / name], tmp_path / name, "none").page.stat().st_size)
    assert len(words) / 2 < sizes[1] - sizes[0] < 1.5 * len(words)


STUDY = """
envs = ["Sketchpad-Connectivity-v0", "Easel-CircleOutline-v0"]
limit = 7
set = {{ budget = 5, size = 64, pad = "tools" }}
chat = {{ calls = 4, zoom = true, turns = 2 }}
base_url = "{url}"
retries = 0

[models]
blank = {{ agent = "openai:m", chat = {{ sketches = "blank" }} }}
shown = "openai:m"
other = "openai:n"
"""


def test_a_study_takes_these_options_and_prints_the_paired_test_of_its_ablation(tmp_path):
    def model(request):
        is_first = len(request["messages"]) == 2
        if "draw_graph" not in request["messages"][0]["content"]:
            return ZOOM if is_first else SQUARE if np.ptp(pictures(request)[-1]) else UNDO
        return GRAPH if is_first or not np.ptp(pictures(request)[-1]) else "ANSWER: yes TERMINATE"

    with serving(model) as server:
        (tmp_path / "study.toml").write_text(STUDY.format(url=server.url))
        done = cli("study", tmp_path / "study.toml", "--out", tmp_path / "out", "--regret", "none")
    assert done.returncode == 0, done.stderr
    assert counts_in(tmp_path / f"out/shown/{OUTLINE}/episodes.csv") == [4, 2, 0, 1, 0]
    leaderboard, _, ablations = done.stdout.partition("Ablations")
    assert re.search(r"Steps +Turns", leaderboard)
    rows = [re.split(r"\s{3,}", line) for line in ablations.splitlines() if " a turn" in line]
    assert {(row[0].split()[0], row[1].split()[0]) for row in rows} == {("shown", "blank")}
    assert [row[2].split(",")[0] for row in rows] == [ASK, OUTLINE, "all tasks", "the headline"]

    shown, blank = (
        np.array([RunFolder(tmp_path / "out" / name / ASK).episode(ASK, task).metrics["score"] for task in range(7)])
        for name in ("shown", "blank")
    )
    wins = int(shown.sum())
    mean, low, high = map(float, re.findall(r"[-+.\d]+", rows[0][3]))
    assert (wins > 1, blank.sum(), mean) == (True, 0, pytest.approx(wins / 7, abs=6e-4))
    assert float(rows[0][4]) == pytest.approx(scipy.stats.binomtest(wins, wins).pvalue, rel=0.05)
    weights = np.random.default_rng(0).dirichlet(np.ones(8), 50_000)
    ends = [np.quantile(weights @ np.append(shown, end), share) for end, share in ((-1, 0.025), (1, 0.975))]
    assert [low, high] == pytest.approx(ends, abs=0.05)
