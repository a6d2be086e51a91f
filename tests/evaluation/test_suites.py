"""Suites and lists of them, results by level, and the runs of ids that are gone."""

import csv
import json
import shutil

import gymnasium as gym
import pytest
from helpers import ENV_IDS, TESTS, cli

from sketchenv.core.ids import SUCCESSORS
from sketchenv.envs import SUITES
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.regrade import regrade
from sketchenv.evaluation.report import write_report
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.suites import envs_of, unused_options

WALK = "VisuoThink-Navigation-v0"


def test_targets():
    assert list(envs_of("all")) == ENV_IDS
    assert list(envs_of(f"easel, visuothink,{WALK}")) == SUITES["easel"] + SUITES["visuothink"]
    for target, cause in (("easel,nope", "nope is neither"), ("hard,easel", "two levels"), ("easel,", "neither")):
        with pytest.raises(ValueError, match=cause):
            envs_of(target)


def test_the_expert_plays_hard_at_the_top_levels_and_the_run_reports(tmp_path):
    done = cli("eval", "hard", "--agent", "expert", "--limit", 1, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    envs = json.loads((tmp_path / "summary.json").read_text())["envs"]
    for env_id in ENV_IDS:
        assert list(envs[env_id]["levels"]) == [str(gym.make(env_id).levels[-1])]
        assert envs[env_id]["score"] > (0.5 if env_id in SUITES["easel"] else 0.9)
        assert (RunFolder(tmp_path).episode(env_id, 0).header.options.get("pad") == "tools") == ("Sketchpad" in env_id)
    assert "Level 50" in write_report([tmp_path]).read_text()
    with pytest.raises(ValueError, match="other settings"):
        evaluate("all", "expert", tmp_path, limit=1)
    with pytest.raises(ValueError, match="sets level itself"):
        evaluate("hard", "expert", tmp_path, options={"level": 1})


def test_an_option_goes_to_the_envs_that_have_it(tmp_path):
    options, env_ids = {"pad": "tools", "budget": 2}, ["Easel-Programmatic-v0", WALK, "Sketchpad-Parity-v1"]
    for _ in range(2):
        assert evaluate(",".join(env_ids), "blank", tmp_path, limit=1, options=options)["all"]["finished"] == 3
    played = [RunFolder(tmp_path).episode(env_id, 0).header.options for env_id in env_ids]
    assert [(each["budget"], each.get("pad")) for each in played] == [(2, None), (2, None), (2, "tools")]
    unused = {env_id: [] if env_id in SUITES["sketchpad"] else ["pad"] for env_id in ENV_IDS}
    assert unused_options(ENV_IDS, options) == unused
    for target, option in (("easel,visuothink", "pad"), ("all", "padd")):
        with pytest.raises(ValueError, match=f"no option {option}"):
            evaluate(target, "blank", tmp_path / "none", limit=1, options={option: "tools"})


def test_results_break_down_by_level(tmp_path):
    done = cli("eval", WALK, "--agent", "shortcut", "--set", "level=[4,9]", "--limit", 40, "--out", tmp_path)
    alone = evaluate(WALK, "shortcut", tmp_path / "alone", limit=20, options={"level": 4})["all"]["score"]
    levels = json.loads((tmp_path / "summary.json").read_text())["envs"][WALK]["levels"]
    assert {level: (part["episodes"], part["score"]) for level, part in levels.items()} == {
        "4": (20, alone),
        "9": (20, 0),
    }
    assert f"{alone:.3f}" in done.stdout
    for name, expected in (("levels.csv", ["4", "9"]), ("episodes.csv", ["4", "9"] * 20)):
        assert [row["level"] for row in csv.DictReader((tmp_path / name).read_text().splitlines())] == expected


@pytest.mark.parametrize("old_id", SUCCESSORS)
def test_an_old_id_names_its_successor(old_id, tmp_path):
    with (
        pytest.raises(gym.error.DeprecatedEnv, match=SUCCESSORS[old_id]),
        pytest.warns(DeprecationWarning, match="out of"),
    ):
        gym.make(old_id)
    with pytest.raises(ValueError, match=SUCCESSORS[old_id]):
        evaluate(old_id, "expert", tmp_path)


@pytest.mark.parametrize(
    "name", ["run-v1-old-questions", "run-v1-old-handwriting", "run-v1-old-maze", "run-v2-old-maze"]
)
def test_runs_of_the_old_ids_replay_report_and_regrade(name, tmp_path):
    folder = RunFolder(shutil.copytree(TESTS / "stored" / name, tmp_path / "old"))
    page = write_report([folder.path]).read_text()
    stored = json.loads((TESTS / "stored" / name / "summary.json").read_text())
    for env_id, task, _ in folder.settings().episodes():
        *_, env = folder.episode(env_id, task).replay()
        assert env.metrics["score"] == folder.episode(env_id, task).metrics["score"] > 0
        assert env_id in page
    summary, changes = regrade(folder.path, tmp_path / "new")
    assert (summary["all"]["score"], changes) == (pytest.approx(stored["all"]["score"]), [])
