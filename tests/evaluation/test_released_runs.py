"""Runs that release 0.2 made with a limit of 1, cut short. Its suites lacked `pencil`, and had both mazes at v0."""

import contextlib
import shutil

import pytest
from helpers import TESTS

from sketchenv.cli import app
from sketchenv.envs import SUITES
from sketchenv.evaluation import forecast
from sketchenv.evaluation.plans import plan_run
from sketchenv.evaluation.report.entries import Entry, ReportedRun, empty_parts
from sketchenv.evaluation.report.leaderboard import columns_of
from sketchenv.evaluation.results import read_results
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.runs.folder import RunFolder
from sketchenv.serve.play import human_run
from sketchenv.studies.models import plan_study

FINISHED, LOST = "Easel-Maze-v0", "Easel-SimpleMaze-v0"
FIRST_SUITES = ["easel", "easel-semantic", "visuothink", "sketchpad"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(TESTS / "stored" / "release-0.2", tmp_path / "stored")


def test_the_same_command_plays_all_that_can_still_be_played(stored, capsys, caplog):
    folder = RunFolder(stored / "all")
    before, record = folder.settings().tasks, folder.read(f"episodes/{FINISHED}/0.jsonl")
    command = ["eval", "all", "--agent", "blank", "--limit", "1", "--out", str(folder.path)]
    assert app(command, standalone_mode=False) == 3
    assert "They cannot be played, because their ids have been replaced" in capsys.readouterr().out
    assert f"replaced {LOST}, {FINISHED}." in caplog.text
    assert (folder.settings().tasks, folder.read(f"episodes/{FINISHED}/0.jsonl")) == (before, record)
    assert [result.key.env_id for result, _ in read_results(folder) if not result.figures] == [LOST]
    assert forecast("all", "blank", folder.path, limit=2).total.episodes == 19 - 2


@pytest.mark.parametrize(("target", "suffix"), [("all", ""), ("hard", ", hard")])
def test_an_old_run_keeps_its_envs_and_columns_and_a_new_one_has_pencil(stored, target, suffix):
    old, new = (plan_run(target, "blank", stored / name, limit=2).settings for name in (target, "new"))
    assert list(old.tasks) == list(RunFolder(stored / target).settings().tasks)
    assert (old.tasks[FINISHED], old.tasks["VisuoThink-Tiling-v0"]) == ([0], [0, 1])
    for settings, suites in ((old, FIRST_SUITES), (new, [*FIRST_SUITES, "pencil"])):
        entry = Entry("", [ReportedRun(stored, settings, list(empty_parts(settings).values()))])
        assert [column.label for column in columns_of(entry)] == [suite + suffix for suite in suites]


def test_an_id_that_is_named_is_not_taken_for_the_one_that_it_replaced(stored):
    with pytest.raises(ValueError, match="the envs were"):
        plan_run(",".join(SUITES["easel-semantic"]), "blank", stored / "study/blank/easel-semantic", limit=1)


def test_a_study_of_all_gains_pencil_only_if_it_is_new_or_names_it(stored):
    def planned(suites, out):
        (stored / "study.toml").write_text(f'models = ["blank"]\nlimit = 1\nsuites = {suites}')
        return {plan.out.name: plan.settings for plan in plan_study(stored / "study.toml", stored / out)}

    continued = planned(["all"], "study")
    assert list(continued) == FIRST_SUITES
    assert continued["easel-semantic"].replaced_ids == [LOST, FINISHED]
    assert list(planned(["all"], "new")) == list(planned(["all", "pencil"], "study")) == list(SUITES)


def test_a_person_goes_on_without_the_replaced_ids(stored):
    folder = RunFolder(stored / "play")
    settings = human_run("all", {}, {}, "", 1, [], folder.path)
    with folder.claim(settings), contextlib.closing(TaskQueue(folder, settings)) as queue:
        left = [key.env_id for key in (queue.key, *queue.waiting)]
    assert left == [env_id for env_id in list(settings.tasks)[1:] if env_id not in (LOST, FINISHED)]
    assert len(left) == 19 - 3
