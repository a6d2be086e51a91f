"""A study of rewards: its terms, rewards and drawings are those of playing each policy by hand."""

import base64
import csv
import importlib
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import TESTS, folder_bytes
from PIL import Image

from sketchenv import load_policy
from sketchenv.canvas.images import decode_png
from sketchenv.cli.study import study
from sketchenv.evaluation import evaluate
from sketchenv.runs.tasks import make_env
from sketchenv.studies.grid import read_study
from sketchenv.studies.planning import plan_runs
from sketchenv.studies.report import write_training_report
from sketchenv.studies.results import gather
from sketchenv.tools import ToolCall
from sketchenv.training import checkpoint, curves, loop, plays
from sketchenv.training.plays import TaskPlayer
from sketchenv.training.scores import scores_of
from sketchenv.util.progress import no_progress

PAINT, OPTIONS = "Easel-Natural-v0", {"size": 16, "budget": 2}
REWARDS = {"plain": "score", "thrifty": {"score": 1, "ink": -0.05}, "red": {"score": 1, "studied:red": 2}}
STUDY = """
envs = "Easel-Natural-v0"
algos = "ppo"
seeds = [7, 3]
steps = 32
set = { size = 16, budget = 2 }
hyper = { num_envs = 4, n_steps = 8, batch_size = 16, resolution = 8, width = 4, learning_rate = 0.05 }
rewards = { plain = "score", thrifty = { score = 1, ink = -0.05 }, red = { score = 1, "studied:red" = 2 } }
"""
SVG = "{http://www.w3.org/2000/svg}"


def write_reward(folder, channel):
    (folder / "studied.py").write_text(f"def red(seen, terms): return seen['canvas'][..., {channel}].mean() / 255")
    sys.modules.pop("studied", None)
    importlib.invalidate_caches()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The study's folder, and whether each policy that it tested was a trained one."""
    folder, tested, play = tmp_path_factory.mktemp("study"), [], TaskPlayer.play_policy
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setattr(curves, "TASKS", 2)
        patch.setattr(loop, "plot_curves", lambda *_: b"")
        patch.setattr(TaskPlayer, "play_policy", lambda self, one: tested.append(one._is_trained) or play(self, one))
        write_reward(folder, 0)
        (folder / "study.toml").write_text(STUDY)
        study(folder / "study.toml", folder / "out", workers=1)
        patch.setattr(TaskPlayer, "play_policy", play)
        yield folder, tested
    sys.modules.pop("studied", None)


@pytest.fixture
def copied(trained, tmp_path, monkeypatch):
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("studied", None)


def by_hand(run, reward="score"):
    """For each test task: the rewards' sum, the last terms, and the last observation."""
    env, policy, ends = gym.make(PAINT, split="test", reward=reward, reward_at="end", **OPTIONS), load_policy(run), []
    for task in range(env.unwrapped.num_tasks):
        env.reset(options={"task": task})
        steps = [env.step(move) for move in policy.moves(env)]
        ends.append((sum(step[1] for step in steps), env.unwrapped.terms(), steps[-1][0]))
    return ends


def test_the_terms_and_every_reward_are_those_of_a_play_by_hand(trained, tmp_path):
    folder, tested = trained
    assert (tested.count(True), tested.count(False)) == (6, 2)  # an untrained network once for each seed
    run = folder / "out" / PAINT / "ppo-plain" / "seed-3"
    plain, thrifty, red = json.loads((folder / "out" / "training.json").read_text())["series"]
    for name, reward in REWARDS.items():
        earned, terms, _ = zip(*by_hand(run, reward), strict=True)
        assert plain["rewards"]["trained"][f"ppo-{name}"]["seeds"][1] == pytest.approx(np.mean(earned))
    assert {name: figure["seeds"][1] for name, figure in plain["terms"]["trained"].items()} == pytest.approx(
        {name: np.mean([each[name] for each in terms]) for name in terms[0]}
    )
    score = evaluate(PAINT, f"policy:{run}", tmp_path, options=OPTIONS, concurrency=1)["all"]["score"]
    assert plain["trained"]["seeds"][1] == pytest.approx(score)
    rows = {row["name"]: row for row in (plain, thrifty, red)}
    pairs = [(row, test) for row in rows.values() for test in row["comparisons"] if test["against"] in rows]
    assert len(pairs) == 3
    for row, test in pairs:
        ours, theirs = (each["terms"]["trained"]["ink"]["mean"] for each in (row, rows[test["against"]]))
        assert test["terms"]["ink"]["difference"] == pytest.approx(ours - theirs) != 0


def test_a_shared_untrained_network_is_the_runs_own(copied):
    run = copied / "out" / PAINT / "ppo-red" / "seed-3"
    shared = scores_of(run)
    (run / "scores.json").unlink()
    assert scores_of(run, shared.functions, peers=[run.parent / "seed-7"]) == shared


def test_a_report_imports_no_function_and_never_mixes_two_under_one_name(copied):
    def earned():
        return [row["rewards"]["trained"]["ppo-red"] for row in write_training_report([copied / "out"]).rows]

    sys.modules.pop("studied", None)
    before = earned()
    assert (all(before), "studied" in sys.modules) == (True, False)
    write_reward(copied, 2)
    changed = plan_runs(read_study(copied / "study.toml"), copied / "elsewhere")[0].functions
    for run in (copied / "out" / PAINT / "ppo-plain").glob("seed-*"):
        kept = scores_of(run).terms("trained")["studied:red"]
        assert scores_of(run, changed).terms("trained")["studied:red"] != kept
    assert earned() == [None, *before[1:]]
    assert "could not be valued" in (copied / "out" / "report.html").read_text()


def test_the_page_saves_its_tables_and_the_lowest_seeds_drawings(trained, browser):
    def saved(kind, suffix):
        with page.expect_download() as download:
            page.locator(f"[data-kind={kind}] [data-suffix={suffix}]").click()
        return Path(download.value.path())

    out = trained[0] / "out"
    page = browser.new_page(viewport={"width": 1180, "height": 768})
    page.goto((out / "report.html").as_uri())
    assert page.locator(".scroll").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")
    page.set_viewport_size({"width": 390, "height": 768})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    series = json.loads((out / "training.json").read_text())["series"]
    terms = list(csv.DictReader(saved("term-means", "csv").read_text("utf-8-sig").splitlines()))
    assert [row["Run"] for row in terms] == ["ppo-plain", "ppo-thrifty", "ppo-red", "untrained", "shortcut"]
    assert float(terms[1]["ink high"]) == series[1]["terms"]["trained"]["ink"]["high"]
    assert "ink p" in saved("term-differences", "csv").read_text("utf-8-sig")
    assert "% Help for ppo-thrifty: the reward" in saved("scores", "tex").read_text()
    assert len(ElementTree.parse(saved("curve", "svg")).findall(f".//{SVG}polygon")) == 3

    grid = ElementTree.parse(saved("drawings", "svg")).getroot()
    labels = [text.text for text in grid.iter(f"{SVG}text") if text.get("font-weight")]
    assert labels[2:] == ["ppo-thrifty, seed 3", "ppo-red, seed 3", "untrained, seed 3", "shortcut"]
    pictures = [decode_png(base64.b64decode(each.get("href").split(",")[1])) for each in grid.iter(f"{SVG}image")]
    ends = [seen for *_, seen in by_hand(out / PAINT / "ppo-thrifty" / "seed-3")[:6]]
    assert np.array_equal(pictures[:6], [seen["reference"] for seen in ends])
    assert np.array_equal(pictures[12:18], [seen["canvas"] for seen in ends])
    with Image.open(saved("drawings", "png")) as picture:
        assert picture.width == 2 * int(grid.get("width"))
        assert picture.convert("RGB").getpixel((20, 64)) == tuple(pictures[0][0, 0])


def test_a_dry_run_checks_and_counts_and_writes_nothing(copied, capsys):
    def last_line(text, out):
        (copied / "study.toml").write_text(text)
        study(copied / "study.toml", copied / out, dry_run=True)
        return " ".join(capsys.readouterr().out.splitlines()[-1].split())

    shutil.rmtree(copied / "out" / PAINT / "ppo-red" / "seed-3")
    before = folder_bytes(copied / "out")
    assert last_line(STUDY, "out") == "all 6 5 1 192 steps 32 steps"
    assert last_line(STUDY.replace("steps = 32", "steps = 1000"), "out") == "all 6 0 6 6,000 steps 5,840 steps"
    assert last_line(STUDY.replace("steps = 32", "minutes = 1.5"), "new") == "all 6 0 6 9 minutes 9 minutes"
    for old, new, message in (("ink", "inc", "no term 'inc'"), ("0.05 }", "0.06 }", "ppo-plain")):
        with pytest.raises(ValueError, match=message):
            last_line(STUDY.replace(old, new), "out" if old != "ink" else "new")
    assert (folder_bytes(copied / "out"), (copied / "new").exists()) == (before, False)


def test_seeds_with_other_wrappers_never_share_a_row(copied):
    home = copied / "out" / PAINT / "ppo-plain"
    for wrappers, rows in (([], 1), ([{"name": "StrokeWindow", "options": {}}], 2)):
        stored = checkpoint.load(home / "seed-3")
        stored["settings"]["wrappers"] = wrappers
        torch.save(stored, home / "seed-3" / checkpoint.NAME)
        assert len(gather([home], no_progress)) == rows


def test_a_policy_with_wrappers_plays_through_its_moves():
    settings = {"env_id": PAINT, "options": OPTIONS, "wrappers": [{"name": "any", "options": {}}]}
    policy = SimpleNamespace(env_id=PAINT, options=OPTIONS, moves=lambda env: iter([ToolCall(stop=True)]))
    play = TaskPlayer(make_env(PAINT, OPTIONS), settings, []).play_policy(policy)
    assert (play.terms["ink"], len(play.drawings)) == ([0] * 40, plays.SHOWN_TASKS)


def test_scores_of_an_earlier_release_are_reported_as_they_were_kept(tmp_path, monkeypatch):
    shutil.copytree(TESTS / "stored" / "training-v2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    before, kept = folder_bytes(Path("run")), json.loads(Path("run/scores.json").read_text())
    page, (row,), _ = write_training_report([Path("run")])
    assert row["trained"]["mean"] == pytest.approx(np.mean(kept["trained"]))
    assert "no terms or drawings" in page.read_text()
    assert before.items() <= folder_bytes(Path("run")).items()
    Path("run/scores.json").unlink()
    assert "ssim" in write_training_report([Path("run")]).rows[0]["terms"]["trained"]
    Path("run/scores.json").unlink(), shutil.rmtree("photos")
    assert "Not tested" in write_training_report([Path("run")]).page.read_text()
