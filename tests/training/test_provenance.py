"""A training result is about the env, the reward and the data that its user thinks it is about."""

import csv
import importlib
import itertools
import json
import math
import random
import shlex
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import WrapperSpec
from helpers import TESTS, folder_bytes, id_of
from PIL import Image

from sketchenv import batched
from sketchenv.cli.report import report
from sketchenv.cli.summaries import print_summary
from sketchenv.cli.train import train as train_command
from sketchenv.envs.easel.judges import HandwritingJudge
from sketchenv.envs.easel.painting import PaintingEnv
from sketchenv.envs.easel.references import DATA
from sketchenv.evaluation import evaluate
from sketchenv.runs.resuming import RunError
from sketchenv.runs.tasks import make_env
from sketchenv.studies.grid import Cell, for_each_seed
from sketchenv.studies.results import gather
from sketchenv.studies.running import run_cells
from sketchenv.training import checkpoint, curves, loop, reward_probe
from sketchenv.training.contents import all_contents
from sketchenv.training.loop import train
from sketchenv.training.provenance import UNRECORDED, Seen
from sketchenv.training.reward_probe import is_same_reward, probe_reward
from sketchenv.training.scores import scores_of
from sketchenv.training.settings import TrainingRequest
from sketchenv.util.progress import no_progress

PAINT, WALK, CIRCLE = map(id_of, ("Natural", "Navigation", "CircleOutline"))
TINY = {"size": 16, "budget": 2}
HYPER = {"num_envs": 4, "n_steps": 8, "batch_size": 16, "resolution": 8, "width": 4}
EASY_WALK = {"level": 2, "size": 36}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(curves, "TASKS", 2)
    monkeypatch.setattr(loop, "plot_curves", lambda *_: b"")
    yield
    for env_id in [env_id for env_id in gym.registry if env_id.startswith("Mine-")]:
        del gym.registry[env_id]
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def write_module(name, text):
    Path(f"{name}.py").write_text(text)
    sys.modules.pop(name, None)
    importlib.invalidate_caches()


def save_photos(folder, numbers):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("RGB", (16, 16), (10 * number, 90, 200)).save(f"{folder}/{number}.png")


def begin(out, env_id=PAINT, init=None, seed=0, **options):
    train(env_id, "ppo", out, minutes=0, options=TINY | options, hyper=HYPER, init=init, seed=seed)


def played(run, out, env_id=PAINT, limit=None, **options):
    return evaluate(env_id, f"policy:{run}", out, options=TINY | options, concurrency=1, limit=limit)


class Mirror(gym.ActionWrapper):
    def action(self, action):
        return 1 - action


@pytest.mark.parametrize(
    "registration",
    [
        {"additional_wrappers": (WrapperSpec("Mirror", f"{__name__}:Mirror", {}),)},
        {"entry_point": lambda **options: Mirror(PaintingEnv(**options))},
        {"max_episode_steps": 1},
    ],
)
def test_an_id_with_a_wrapper_is_refused_wherever_it_would_be_dropped(registration):
    gym.register("Mine-v0", PaintingEnv, max_episode_steps=2)  # which no episode passes
    save_photos("photos", [1])
    begin("earlier", "Mine-v0", references="photos")
    assert scores_of(Path("earlier")).trained
    del gym.registry["Mine-v0"]
    gym.register("Mine-v0", **{"entry_point": PaintingEnv} | registration)
    for command in (
        lambda: begin("run", "Mine-v0"),
        lambda: evaluate("Mine-v0", "random", "run", options=TINY),
        lambda: played("earlier", "run"),
    ):
        with pytest.raises(ValueError, match=r"comes with the wrapper (Mirror|TimeLimit)"):
            command()
    assert not Path("run").exists()
    scores = scores_of(Path("earlier"))
    assert not scores.trained
    assert "comes with the wrapper" in scores.remark


FORMS = {
    "a class constant": "class R:\n SIGN = {}\n def __call__(self, o, t): return self.SIGN * t['score']\nreward = R()",
    "a config module": "import config\ndef reward(o, t): return config.SIGN * t['score']",
    "a helper's file": "from config import signed\ndef reward(o, t): return signed(t['score'])",
    "a cache": "import functools\n@functools.cache\ndef s(): return {}\ndef reward(o, t): return s() * t['score']",
    "weights by name": "reward = dict(score={})",
    "the goal alone": "def reward(o, t): return {} * (t['score'] == 1)",
    "a spent budget alone": "def reward(o, t): return t['score'] + {} * (o['progress'][0] == 1)",
    "a refusal alone": "def reward(o, t): return t['score'] + {} * 0.01 * (t['refusals'] > 0)",
    "global noise": "import random\ndef reward(o, t): return {} * t['score'] + random.gauss(0, 9)",
    "its own noise": "import random\nr = random.Random()\ndef reward(o, t): return {} * t['score'] + r.gauss(0, 0.1)",
    "a memory": "n = []\ndef reward(o, t):\n n.append(1)\n return {} * t['score'] * (1 + len(n) / 9999)",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_flipped_sign_is_found_wherever_it_hides(form):
    def probe(sign, like=None):
        write_module("config", f"SIGN = {sign}\ndef signed(value): return {sign} * value")
        write_module("paying", FORMS[form].format(sign).replace("Random()", f"Random({next(seeds)})"))
        return probe_reward(WALK, EASY_WALK | {"reward": "paying:reward"}, like)

    seeds = itertools.count()
    first = probe(1)
    assert is_same_reward(first, probe(1, first))
    assert not is_same_reward(first, probe(-1, first))


def test_a_reward_that_does_the_same_is_the_same():
    def probe(reward, like=None):
        return probe_reward(WALK, EASY_WALK | {"reward": reward}, like)

    plain = probe(lambda o, t: 2 * t["score"])
    assert is_same_reward(plain, probe({batched(lambda o, t: t["score"].astype("f4") / 3): 3, "score": 1}))
    assert not is_same_reward(plain, probe({"score": 2.01}))
    rng, calls = np.random.default_rng(0), itertools.count(1)
    for unsteady in (
        lambda o, t: rng.normal(),
        lambda o, t: t["score"] * rng.integers(2),
        lambda o, t: t["score"] + (rng.random() < 0.02),
        lambda o, t: t["score"] + next(calls) ** -0.5,
        lambda o, t: math.log(1 - t["score"]),
    ):
        first = probe(unsteady)
        assert all(is_same_reward(first, probe(unsteady, first)) for _ in range(2))


def test_in_a_fresh_process_a_reward_with_a_memory_is_held_to_its_values(monkeypatch):
    def probe(weight):
        monkeypatch.setattr(reward_probe, "_probes_with_memory", itertools.count())
        calls = itertools.count(1)
        return probe_reward(WALK, EASY_WALK | {"reward": lambda o, t: weight * t["score"] + next(calls) ** -0.5})

    assert is_same_reward(probe(1), probe(1))
    assert not is_same_reward(probe(1), probe(1.1))


def test_a_probe_asks_no_judge_and_leaves_the_random_numbers_alone(monkeypatch):
    def draws():
        return random.random(), np.random.random(), torch.rand(1).item()

    def probe(sign):
        options = {"judge": "openai:paid", "size": 64, "budget": 4, "reward_at": "end", "reward": {"score": sign}}
        return probe_reward(id_of("Handwriting"), options)

    monkeypatch.setattr(HandwritingJudge, "verdict", None)
    found = []
    for between in (lambda: None, lambda: probe(1)):
        random.seed(5), np.random.seed(5), torch.manual_seed(5), between()
        found.append(draws())
    assert found[0] == found[1]
    assert not is_same_reward(probe(1), probe(-1))


def test_a_changed_reward_is_refused_on_resume_and_in_a_study_and_never_averaged():
    def pay(sign):
        write_module("paying", FORMS["a class constant"].format(sign))

    save_photos("photos", [1])
    options = {"reward": "paying:reward", "references": "photos"}
    cell = Cell("", TrainingRequest(PAINT, "ppo", TINY | options, HYPER), minutes=0)
    pay(1), begin("study/seed-0", **options), begin("study/seed-0", **options), begin("study/seed-1", seed=1, **options)
    before = folder_bytes(Path("study"))
    pay(-1)
    for command in (
        lambda: begin("study/seed-0", **options),
        lambda: begin("study/seed-2", seed=2, **options),
        lambda: run_cells(for_each_seed(cell, [2, 3]), Path("study"), workers=1),
    ):
        with pytest.raises(ValueError, match="another reward"):
            command()
    assert folder_bytes(Path("study")) == before
    begin("elsewhere", seed=2, **options)
    shutil.move("elsewhere", "study/seed-2")
    assert [series.name for series in gather([Path("study")], no_progress)] == ["study (seed 0, 1)", "study (seed 2)"]


def test_results_count_the_test_tasks_that_a_policy_or_its_ancestors_trained_on(capsys):
    save_photos("photos", range(8)), save_photos("others", range(10, 13)), save_photos("mixed", range(20, 22))
    shutil.copy("photos/3.png", "mixed/a copy.png"), shutil.copy("others/10.png", "mixed/another.png")
    begin("first", references="photos"), begin("second", init="first", references="others")
    begin("third", init="second", references="photos", holdout=0.5)
    begin("fair", references="photos", holdout=0.5)
    held_out = played("first", "a", references="photos", holdout=0.5, size=24)["all"]
    assert held_out["trained_on"] == held_out["tasks"] == scores_of(Path("third")).trained_on > 0
    assert played("fair", "b", references="photos", holdout=0.5)["all"]["trained_on"] == 0
    assert (scores_of(Path("fair")).trained_on, scores_of(Path("fair")).remark) == (0, "")
    assert played("first", "collages", references="mixed", level=4)["all"]["trained_on"] == 4

    shutil.rmtree("first"), shutil.rmtree("second"), shutil.rmtree("others")
    begin("third", init="second", references="photos", holdout=0.5)
    print_summary(played("third", "third/test", references="mixed"))
    assert "do not test it: 2." in capsys.readouterr().out
    with Path("third/test/episodes.csv").open() as rows:
        assert [row["trained_on"] for row in csv.DictReader(rows)] == ["0", "0", "1", "1"]
    report([Path("third")], regret="none")
    printed = capsys.readouterr().out
    assert "do not test it: 2." in printed
    assert f"It trained on {held_out['tasks']} of its" in Path("third/report.html").read_text()
    assert json.loads(Path("third/training.json").read_text())["series"][0]["trained_on"] == [held_out["tasks"]]


def test_tasks_are_known_at_any_size_and_under_any_name():
    for number in range(3):
        save_photos(f"tasks/{number}", [number])
        Path(f"tasks/{number}/{number}.png").rename(f"tasks/{number}/image.png")
        Image.fromarray(np.pad(np.full((8, 8), 255, np.uint8), 4)).save(f"tasks/{number}/mask.png")
        Path(f"tasks/{number}/instruction.txt").write_text("Outline it.")
    shutil.copytree("tasks/2", "few/renamed")
    for env_id, training, test, expected in (
        (CIRCLE, {"tasks": "few", "size": 64}, {"tasks": "tasks"}, [2]),
        (CIRCLE, {"size": 64}, {}, [0, 1, 2]),
        (CIRCLE, {"split": "train"}, {}, []),
        (WALK, {"size": 36}, {}, [0, 1, 2]),
        (id_of("Handwriting"), {"words": "cat"}, {"words": "dog,cat,hen"}, [1]),
        (id_of("Programmatic"), {"references": DATA / "programmatic"}, {}, [0, 1, 2]),
        (PAINT, {"split": "train"}, {}, []),
    ):
        assert (
            Seen(frozenset(all_contents(make_env(env_id, training)))).among(make_env(env_id, test), range(3))
            == expected
        )


def test_a_curriculum_on_the_test_split_has_trained_on_its_lower_levels():
    train(WALK, "ppo", "run", minutes=0, options=EASY_WALK | {"split": "test"}, hyper=HYPER, curriculum=True)
    assert played("run", "test", WALK, limit=2, level=1, size=36)["all"]["trained_on"] == 2


def test_train_marks_the_command_that_it_prints(capsys):
    save_photos("photos", range(8))
    hyper, options = ([f"{name}={value}" for name, value in each.items()] for each in (HYPER, TINY))
    for out, more in (("whole", []), ("split", ["holdout=0.5"])):
        train_command(PAINT, "ppo", Path(out), 0, options=[*options, "references=photos", *more], hyper=hyper)
        printed = capsys.readouterr().out
        assert "references=photos" in shlex.split(printed)
        assert ("trained on 8 of the 8 tasks" in printed, "NOTE" in printed) == (not more, not more)


@pytest.mark.parametrize("holdout", [{}, {"holdout": 0.5}])
def test_other_pictures_under_the_same_path_are_refused_and_nothing_is_overwritten(tmp_path, monkeypatch, holdout):
    save_photos("photos", range(8)), save_photos("elsewhere/photos", range(1, 9))
    begin("run", references="photos", **holdout)
    played("run", "run/test", limit=1, references="photos", **holdout)
    scores, before = scores_of(Path("run")), folder_bytes(tmp_path / "run")
    monkeypatch.chdir("elsewhere")
    for command in (lambda: report([Path("../run")]), lambda: begin("../run", references="photos", **holdout)):
        with pytest.raises(RunError, match="other pictures or tasks than references=photos"):
            command()
    assert folder_bytes(tmp_path / "run") == before
    shutil.rmtree("photos")
    assert scores_of(Path("../run")) == scores
    shutil.copytree("../photos", "photos")
    begin("../run", references="photos", **holdout)


def test_eval_says_when_the_size_or_the_budget_is_not_that_of_training():
    begin("run")
    assert played("run", "same", limit=1)["notes"] == []
    for out, change, now in (("a", {"size": 24}, "24 x 24 px with a budget of 2"), ("b", {"budget": 3}, "of 3")):
        (note,) = played("run", out, limit=1, **change)["notes"]
        assert "trained at 16 x 16 px with a budget of 2" in note
        assert note.endswith(f"{now}.")


def test_a_policy_from_a_users_id_plays_a_stock_env_without_importing_it():
    write_module("mine", "import gymnasium\ngymnasium.register('Mine-v0', 'sketchenv.envs.easel.painting:PaintingEnv')")
    begin("run", "mine:Mine-v0")
    expected = played("run", "own", "mine:Mine-v0", limit=2, size=24)["all"]["score"]
    del gym.registry["Mine-v0"], sys.modules["mine"]
    summary = played("run", "stock", limit=2, size=24)
    assert (summary["all"]["score"], "mine" in sys.modules) == (expected, False)
    assert "trained at 16 x 16 px" in summary["notes"][0]
    with pytest.raises(ValueError, match="trained on Mine-v0, and cannot play VisuoThink"):
        played("run", "walk", WALK, size=36)


def test_a_version_2_run_reports_plays_and_resumes(tmp_path, caplog):
    """The run is from commit 2d081c8."""
    shutil.copytree(TESTS / "stored" / "training-v2", tmp_path, dirs_exist_ok=True)
    write_module("v2_reward", "def closer(observation, terms): return -terms['l1']")
    before, kept = folder_bytes(Path("run")), json.loads(Path("run/scores.json").read_text())
    assert (checkpoint.load(Path("run"))["version"], scores_of(Path("run")).trained) == (2, kept["trained"])
    summary = played("run", "test", references="photos")
    assert summary["all"]["score"] == pytest.approx(np.mean(kept["trained"]), abs=1e-3)
    assert (summary["all"]["trained_on"], summary["notes"]) == (6, [UNRECORDED])
    assert folder_bytes(Path("run")) == before

    options = TINY | {"references": "photos", "reward": "v2_reward:closer"}
    curve = train(PAINT, "ppo", "run", steps=64, options=options, hyper=HYPER)
    assert [point["steps"] for point in curve] == [0, 32, 64]
    assert "taken to be unchanged" in caplog.text
    write_module("v2_reward", "def closer(observation, terms): return terms['l1']")
    with pytest.raises(RunError, match="another reward"):
        train(PAINT, "ppo", "run", steps=96, options=options, hyper=HYPER)


def test_a_version_2_run_whose_folder_is_now_too_small_resumes_with_the_same_split(tmp_path):
    shutil.copytree(TESTS / "stored" / "training-v2", tmp_path, dirs_exist_ok=True)
    write_module("v2_reward", "def closer(observation, terms): return -terms['l1']")
    stored = checkpoint.load(Path("run"))
    stored["settings"]["options"]["holdout"] = 0.0001
    torch.save(stored, "run/checkpoint.pt")
    options = {"references": "photos", "reward": "v2_reward:closer"}
    with pytest.raises(ValueError, match="try holdout=") as refusal:
        begin("run", **options, holdout=0.0001)
    with pytest.raises(RunError, match="holdout"):
        begin("run", **options, holdout=0.9)
    begin("run", **options, holdout=float(str(refusal.value).rpartition("=")[2]))
    assert (checkpoint.load(Path("run"))["steps"], len(scores_of(Path("run")).trained)) == (32, 1)


def test_a_maze_run_of_the_old_id_is_tested_under_its_own_rule_and_its_policy_plays_the_new(tmp_path):
    maze, run = "Easel-SimpleMaze-v1", tmp_path / "run"
    train(maze, "ppo", run, minutes=0, options={"size": 128}, hyper={"width": 8, "resolution": 16})
    stored = checkpoint.load(run)
    stored["settings"]["env_id"] = "Easel-SimpleMaze-v0"
    torch.save(stored, run / checkpoint.NAME)
    assert np.mean(scores_of(run).shortcut) > 0.8
    assert evaluate(maze, f"policy:{run}", tmp_path / "test", limit=1)["envs"][maze]["finished"] == 1


def test_an_id_that_now_sets_other_options_is_refused(monkeypatch):
    begin("run", PAINT)
    monkeypatch.setitem(gym.spec(PAINT).kwargs, "level", 2)
    with pytest.raises(RunError, match="other kwargs"):
        begin("run", PAINT)
