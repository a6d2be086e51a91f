import csv
import itertools
import json
import shutil

import numpy as np
import pytest
import scipy.stats
from helpers import TESTS, cli, folder_bytes
from model_server import serving

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.evaluation.statistics import best_of
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError

QUESTION, OPTIONS = "Sketchpad-Connectivity-v0", {"pad": "tools"}


def test_best_of_k_by_brute_force(rng):
    for scores in (rng.random(7), rng.integers(2, size=7)):
        for k in range(1, 8):
            assert best_of(scores, k) == pytest.approx(np.mean(list(map(max, itertools.combinations(scores, k)))))


def test_repeats_give_pass_at_k_and_the_spread_with_the_task_as_the_unit(tmp_path):
    done = cli("eval", QUESTION, "--agent", "random", "--limit", 12, "--repeats", 4, "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())["envs"][QUESTION]
    rows = list(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    scores = np.zeros((12, 4))
    for row in rows:
        scores[int(row["task"]), int(row["repeat"])] = row["score"]
    means = {name: figure["mean"] for name, figure in summary["figures"].items()}
    assert (summary["tasks"], summary["episodes"], len(rows)) == (12, 48, 48)
    assert means["score"] == pytest.approx(scores.mean()) == pytest.approx(means["pass@1"])
    assert means["pass@4"] == pytest.approx(scores.max(1).mean())
    assert 0 < means["spread"] == pytest.approx(scores.std(1, ddof=1).mean())
    assert summary["figures"]["score"]["stderr"] == pytest.approx(scipy.stats.sem(scores.mean(1)))
    assert "pass@4" in done.stdout


def test_repeats_of_a_fixed_player_do_not_narrow_the_interval(tmp_path):
    once, often = (evaluate(QUESTION, "shortcut", tmp_path / str(n), limit=6, repeats=n)["all"] for n in (1, 5))
    assert often["figures"]["score"] == once["figures"]["score"]
    assert often["figures"]["spread"]["mean"] == 0


def test_repeats_can_be_raised_and_each_asks_the_model_afresh(tmp_path):
    answers = itertools.cycle(["ANSWER: yes", "ANSWER: no", "ANSWER: no"])
    with serving(lambda request: next(answers)) as server:
        settings = {"limit": 2, "options": OPTIONS, "model": {"base_url": server.url}}
        evaluate(QUESTION, "openai:m", tmp_path / "run", **settings)
        first = folder_bytes(tmp_path / "run/episodes")
        summary = evaluate(QUESTION, "openai:m", tmp_path / "run", repeats=3, **settings)
        with pytest.raises(RunError, match="only be raised"):
            evaluate(QUESTION, "openai:m", tmp_path / "run", repeats=2, **settings)
    assert server.count == summary["all"]["calls"] == 6
    assert first.items() < folder_bytes(tmp_path / "run/episodes").items()
    assert regrade(tmp_path / "run", tmp_path / "again") == (summary, [])


def test_a_version_1_run_gains_repeats(tmp_path):
    folder = RunFolder(shutil.copytree(TESTS / "stored" / "run-v1-answers", tmp_path / "run"))
    stored, episode = folder.settings(), folder.episode(QUESTION, 1)
    assert (stored.version, stored.repeats) == (1, 1)
    with folder.claim(stored.model_copy(update={"repeats": 2})):
        assert (folder.episode(QUESTION, 1), folder.episode(QUESTION, 1, 1)) == (episode, None)
