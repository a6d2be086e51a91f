"""A level's scale is fixed, whatever was played."""

import json
import runpy
import shutil

import gymnasium as gym
import numpy as np
import pytest
from helpers import ENV_IDS, TESTS
from PIL import Image

from sketchenv import Episode
from sketchenv.envs import SUITES
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.headlines import STORED
from sketchenv.evaluation.report import make_report
from sketchenv.evaluation.report.entries import identity
from sketchenv.evaluation.report.expert_paintings import stored_moves
from sketchenv.evaluation.report.gathering import Gathering
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.tasks import episode_seed
from sketchenv.util.progress import no_progress

WALK = "VisuoThink-Navigation-v0"
LEVELS = runpy.run_path(str(TESTS.parent / "benchmarks" / "levels.py"))
MEASURED = json.loads(LEVELS["RESULTS"].read_text())


def first_table(*runs):
    return make_report(runs, runs[0], "none").tables[0]


def cell(table, name, column):
    [row] = (row for row in table.rows if row[0].entry.name == name)
    return row[[each.label for each in table.columns].index(column)]


class Yes:
    def reset(self, env, seed):
        pass

    def act(self, observation):
        return "ANSWER: yes"


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_the_stored_anchors_are_not_stale(env_id):
    levels, advice = gym.make(env_id).levels, f"run: python benchmarks/levels.py {env_id.split('-')[1]}"
    assert list(MEASURED.get(env_id, ())) == list(map(str, levels)), advice
    for level in levels[:11]:  # navigation's further ones have the same code, and are slow to generate
        probe = LEVELS["probe"](gym.make(env_id, level=level, split="test"))
        assert probe == MEASURED[env_id][str(level)]["probe"], advice
    assert json.loads(STORED.read_text())[env_id] == LEVELS["anchors"](MEASURED)[env_id], advice


@pytest.mark.parametrize("env_id", SUITES["easel"])
def test_the_stored_paintings_are_the_experts(env_id):
    env, advice = gym.make(env_id, split="test").unwrapped, "run: python scripts/expert_paintings.py"
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        record, seed = Episode.begin(env), episode_seed(0, env_id, task)
        moves = stored_moves(identity(record), record.header, seed)
        assert len(moves) == env.budget, advice
    assert not stored_moves(identity(record), record.header, seed + 1)
    for move in moves:
        assert env.steps % 8 != 7 or move == env.expert(seed), advice
        env.step(move)


def test_stored_paintings_change_nothing_in_a_report(tmp_path, monkeypatch):
    for agent in ("expert", "shortcut"):
        evaluate("Easel-Programmatic-v0", agent, tmp_path / agent, limit=1)
    page = make_report([tmp_path], tmp_path / "stored").page.read_bytes()
    monkeypatch.setattr("sketchenv.evaluation.report.expert_paintings._stored", dict)
    assert make_report([tmp_path], tmp_path / "searched").page.read_bytes() == page


def test_a_changed_shortcut_changes_the_probe(monkeypatch):
    env = gym.make(WALK, split="test")
    monkeypatch.setitem(env.baselines.controls, "shortcut", env.baselines.controls["random"])
    assert LEVELS["probe"](env) != MEASURED[WALK][str(env.level)]["probe"]


@pytest.mark.parametrize("limit", [1, 3])
def test_an_agent_that_scores_nothing_has_a_headline_of_0(tmp_path, limit):
    evaluate("easel-semantic", "blank", tmp_path / "run", limit=limit, options={"budget": 1})
    assert cell(first_table(tmp_path / "run"), "run", "Headline").value == 0


def test_a_constant_answer_does_not_beat_the_shortcut_on_two_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr("helpers.Yes", Yes, raising=False)
    target, options = "Sketchpad-Connectivity-v0,Sketchpad-Isomorphism-v1", {"level": 6, "pad": "tools"}
    evaluate(target, "helpers:Yes", tmp_path / "run", limit=2, options=options)
    assert cell(first_table(tmp_path / "run"), "run", "Headline").interval[0] == 0


@pytest.mark.parametrize("options", [{"level": 5}, {"level": [4, 5]}, {"level": 5, "side": 11}])
def test_the_scale_is_that_of_the_whole_test_split_at_any_limit(tmp_path, options):
    bottom = evaluate(WALK, "shortcut", tmp_path / "whole", options=options)["all"]["score"]
    for limit in (2, 6):
        evaluate(WALK, "expert", tmp_path / str(limit), limit=limit, options=options)
        table = first_table(tmp_path / str(limit))
        low = cell(table, str(limit), "Final").interval[0]
        assert cell(table, str(limit), "Scaled").interval[0] == pytest.approx(max(0, (low - bottom) / (1 - bottom)))
    assert low > bottom > 0


def test_a_users_own_tasks_are_all_measured_and_have_no_scale_once_they_are_gone(tmp_path, rng):
    def pictures():
        (tmp_path / "photos").mkdir(exist_ok=True)
        for number in range(3):
            halves = rng.integers(256, size=(1, 2, 3), dtype=np.uint8)
            Image.fromarray(halves).resize((36, 36), Image.Resampling.NEAREST).save(tmp_path / f"photos/{number}.png")

    pictures()
    env_id, options = "Easel-Natural-v0", {"references": str(tmp_path / "photos"), "size": 36, "budget": 4}
    ends = [
        evaluate(env_id, agent, tmp_path / agent, options=options)["all"]["score"] for agent in ("shortcut", "expert")
    ]
    evaluate(env_id, "blank", tmp_path / "run", limit=1, options=options)
    gathering = Gathering(RunFolder(tmp_path), "none")
    gathering.read([RunFolder(tmp_path / "run")], no_progress)
    assert gathering.runs[0].parts[0].scale == pytest.approx(ends)
    pictures()
    assert "have changed" in first_table(tmp_path / "run").note
    shutil.rmtree(tmp_path / "photos")
    assert "cannot be played here" in first_table(tmp_path / "run").note


def test_a_run_of_a_replaced_id_is_reported_without_the_new_ids_scale(tmp_path):
    table = first_table(shutil.copytree(TESTS / "stored" / "run-v1-old-questions", tmp_path / "run"))
    assert "has replaced its id" in " ".join([table.note, *table.remarks])
