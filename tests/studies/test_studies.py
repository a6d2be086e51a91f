import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.stats
from helpers import TESTS, TINY_STUDY, cli, folder_bytes

from sketchenv.cli.report import report
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.statistics import over_seeds
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.studies.comparing import Comparison
from sketchenv.studies.figures import curve_charts
from sketchenv.studies.grid import read_study
from sketchenv.studies.report import write_training_report
from sketchenv.studies.results import Series, TrainedRun
from sketchenv.studies.running import run_cells
from sketchenv.training import checkpoint
from sketchenv.training.loop import train
from sketchenv.training.scores import Scores

WALK, OPTIONS = "VisuoThink-Navigation-v0", {"level": 1, "size": 36, "budget": 2}
HARDER = {"level": 4, "size": 36}  # where the shortcut wins only some tasks, so that its score tells them apart
HYPER = {"num_envs": 4, "n_steps": 16, "batch_size": 32, "resolution": 16}
BASE = 'envs = "A-v0"\nalgos = "ppo"\nsteps = 10\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    return read_study(tmp_path / "study.toml")


def test_a_file_is_a_grid_and_variants_lie_over_it(tmp_path):
    cells = read(
        tmp_path,
        """
        envs = ["A-v0", "mine:B-v0"]
        algos = ["ppo", "imitate"]
        seeds = [3, 5]
        steps = 100
        set = { level = 1, size = 64 }
        rewards = { sparse = "score", dense = { score = 1, traced = 0.5 } }
        variants = { plain = {}, long = { minutes = 2, set = { level = 2 }, curriculum = true } }
        """,
    )
    by_folder = {cell.folder: cell for cell in cells}
    assert len(by_folder) == 2 * 3 * 2 * 2  # imitation has no use for the rewards
    long = by_folder["mine_B-v0/ppo-dense-long/seed-5"]
    assert (long.steps, long.minutes, long.request.seed, long.request.curriculum) == (None, 2, 5, True)
    assert long.request.options == {"level": 2, "size": 64, "reward": {"score": 1, "traced": 0.5}}
    assert by_folder["A-v0/imitate-plain/seed-3"].request.options == {"level": 1, "size": 64}


def test_imitation_runs_once_beside_shaped_and_plain_ppo(tmp_path):
    variants = 'variants = { plain = {}, shaped = { set = { shaping = "score" } } }'
    cells = read(tmp_path, BASE.replace('"ppo"', '["ppo", "imitate"]') + variants)
    assert [cell.folder.split("/")[1] for cell in cells] == ["ppo-plain", "imitate-plain", "ppo-shaped"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    assert read(tmp_path, BASE.replace("\n", "\r\n"), encoding) == read(tmp_path, BASE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("envs = [", "not TOML"),
        (BASE + "seed = 3", "seed: Extra inputs"),
        (BASE + "seeds = 0", "seeds"),
        (BASE + 'rewards = { "../up" = "score" }', "rewards"),
        (BASE.replace("steps = 10", ""), "steps or minutes"),
        (BASE + 'rewards = { a = "score" }\nset = { reward = "score" }', "leave one out"),
        (BASE + 'rewards = { a = "score", A = "steps" }', "share the folder"),
        (BASE + 'seeds = 9000\nrewards = { a = "score", b = "steps" }', "over 10,000"),
    ],
)
def test_a_bad_file_says_why(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_the_studies_behind_the_docs_are_sound():
    files = list(TESTS.parent.glob("benchmarks/studies/*.toml"))
    assert files
    assert all(read_study(file) for file in files)


def test_a_mistake_in_any_run_stops_the_study_before_the_first(tmp_path):
    cells = read(tmp_path, TINY_STUDY + 'rewards = { good = "score", bad = "scoer" }')
    with pytest.raises(ValueError, match="scoer"):
        run_cells(cells, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_killed_study_resumes_and_its_report_has_the_scores_of_eval(tmp_path):
    file, out = tmp_path / "study.toml", tmp_path / "out"
    file.write_text(TINY_STUDY + 'seeds = 2\nrewards = { sparse = "score", dense = "closeness" }')
    arguments = ["study", file, "--out", out, "--workers", "2"]
    with subprocess.Popen([sys.executable, "-m", "sketchenv", *arguments]) as process:
        while process.poll() is None and not any(out.glob("*/*/*/scores.json")):
            time.sleep(0.05)
        process.kill()
    finished = next(out.glob("*/*/*/scores.json")).parent
    scores = (finished / "scores.json").stat().st_mtime_ns
    assert "ppo-dense" in cli(*arguments).stdout
    assert (finished / "scores.json").stat().st_mtime_ns == scores

    sparse, dense = json.loads((out / "training.json").read_text())["series"]
    assert (sparse["name"], sparse["seeds"], sparse["help"], dense["help"]) == (
        "ppo-sparse",
        [0, 1],
        [],
        ["the reward closeness"],
    )
    train(WALK, "ppo", tmp_path / "fresh", minutes=0, options=OPTIONS, hyper=HYPER, seed=1)
    agents = {"trained": f"policy:{out / WALK}/ppo-sparse/seed-1", "untrained": f"policy:{tmp_path / 'fresh'}"}
    for player, agent in {**agents, "shortcut": "shortcut"}.items():
        expected = evaluate(WALK, agent, tmp_path / player, options=OPTIONS)["all"]["score"]
        assert sparse[player]["seeds"][1] == pytest.approx(expected)


def test_seeds_equal_single_runs_and_separate_folders_make_one_series(tmp_path):
    words = [word for name, value in OPTIONS.items() for word in ("--set", f"{name}={value}")]
    words += [word for name, value in HYPER.items() for word in ("--hyper", f"{name}={value}")]
    done = cli(
        "train", WALK, "--algo", "ppo", "--steps", 128, "--seeds", 2, "--workers", 1, "--out", tmp_path / "both", *words
    )
    assert "report.html" in done.stdout, done.stderr
    singles = [tmp_path / "<b>$\\oops$", tmp_path / "second"]
    for seed, folder in enumerate(singles):
        train(WALK, "ppo", folder, steps=128, options=OPTIONS, hyper=HYPER, seed=seed)
    page, (series,), _ = write_training_report(singles)
    (together,) = json.loads((tmp_path / "both" / "training.json").read_text())["series"]
    assert (series["curve"], series["trained"]) == (together["curve"], together["trained"])
    assert "&lt;b&gt;$" in page.read_text()
    assert "<b>" not in page.read_text()
    train(WALK, "ppo", singles[1], steps=192, options=OPTIONS, hyper=HYPER, seed=1)
    assert len(write_training_report(singles).rows) == 2
    with pytest.raises(RunError, match="several seeds"):
        train(WALK, "ppo", tmp_path / "both", steps=1)
    with pytest.raises(ValueError, match="name one seed"):
        checkpoint.load(tmp_path / "both")
    with RunFolder(tmp_path / "both").lock(), pytest.raises(RunError, match="in use"):
        run_cells(read(tmp_path, TINY_STUDY), tmp_path / "both")


def test_a_version_1_run_is_reported_and_left_as_it_was(tmp_path):
    shutil.copy(TESTS / "stored" / "checkpoints-v1" / "navigation.pt", tmp_path / "checkpoint.pt")
    before = folder_bytes(tmp_path)
    (series,) = write_training_report([tmp_path]).rows
    assert series["help"] == ["action masks", "a hand-written walker detector"]
    assert series["shortcut"]["mean"] == pytest.approx(0.85, abs=0.03)
    assert before.items() <= folder_bytes(tmp_path).items()


def test_the_interval_over_seeds_is_students():
    scores = np.array([0.4, 0.5, 0.55])
    interval = over_seeds(scores)
    assert (interval["low"], interval["high"]) == pytest.approx(
        scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    )


def test_a_training_folder_is_reported_as_one_after_it_has_been_evaluated(tmp_path):
    shutil.copy(TESTS / "stored" / "checkpoints-v1" / "navigation.pt", tmp_path / "checkpoint.pt")
    evaluate("VisuoThink-Navigation-v0", f"policy:{tmp_path}", tmp_path / "test", limit=1)
    report([tmp_path])
    assert (tmp_path / "training.json").exists()
    assert 'href="evaluations.html"' in (tmp_path / "report.html").read_text()
    report([tmp_path / "test"])
    assert not (tmp_path / "test" / "training.json").exists()


def test_a_folder_of_both_kinds_gets_a_page_for_each(tmp_path, capsys):
    train(WALK, "ppo", tmp_path / "policy", steps=1, options=OPTIONS, hyper=HYPER)
    evaluate(WALK, "random", tmp_path / "guesser", limit=1)
    for folders in ([tmp_path], [tmp_path / "guesser", tmp_path / "policy"]):
        report(folders)
        assert "Differences in score" in capsys.readouterr().out
        evaluations, training = ((folders[0] / name).read_text() for name in ("report.html", "training.html"))
        assert all(words in evaluations for words in ("guesser", 'href="training.html"'))
        assert all(words in training for words in ('<th scope="row">policy</th>', 'href="report.html"'))


def series_of(name, *seeds, untrained=()):
    """Each of the `seeds` is a trained policy's test scores."""
    settings = {"env_id": WALK, "algo": "ppo", "options": HARDER, "env_settings": {}, "hyper": {}}
    settings |= {"init": False, "curriculum": False}
    scores = [Scores(trained=each, untrained=untrained, shortcut=[0] * len(each)) for each in seeds]
    curve = [{"steps": 0, "score": 0.1}, {"steps": 64, "score": 0.2}]
    return Series(
        settings, [TrainedRun(None, seed, 64, 0, curve, each, (64, None)) for seed, each in enumerate(scores)], name
    )


def test_a_run_is_tested_against_its_untrained_network_the_shortcut_and_other_runs():
    single = series_of("single", [1] * 7 + [0] * 5, untrained=[0] * 7 + [1] * 5)
    untrained, shortcut = Comparison([single]).rows[0]["comparisons"]
    assert untrained["p"] == pytest.approx(scipy.stats.binomtest(7, 12).pvalue)
    assert (untrained["is_significant"], shortcut["is_significant"], shortcut["covers_seeds"]) == (False, True, False)

    lucky, steady = series_of("lucky", [1] * 12, [0] * 12), series_of("steady", [0.1] * 12, [0.2] * 12)
    (_, rival), of_steady = (row["comparisons"] for row in Comparison([lucky, steady]).rows)
    assert (rival["against"], rival["difference"]) == ("steady", pytest.approx(0.35))
    assert rival["p"] == pytest.approx(scipy.stats.ttest_ind([1, 0], [0.1, 0.2], equal_var=False).pvalue)
    assert not rival["is_significant"]
    assert [test["against"] for test in of_steady] == ["shortcut"]


def test_help_names_wrappers_and_only_what_vine_had():
    series = series_of("run", [1])
    wrappers = [{"name": "StrokeWindow", "options": {}}, {"name": "mine:Cost", "options": {"price": 2}}]
    series.settings |= {"algo": "vine", "hyper": {"features": "unet"}, "wrappers": wrappers}
    assert series.help() == ["previews in training", "the wrapper StrokeWindow", "the wrapper mine:Cost(price=2)"]
    series.settings["hyper"]["features"] = "windows"
    assert "hand-written inputs" in series.help()[1]


def test_a_figure_is_all_on_the_curves_tasks_and_names_their_split(tmp_path):
    (chart,) = curve_charts([series_of("run", [1, 1], untrained=[0.5, 0.5])])
    shortcut = evaluate(WALK, "shortcut", tmp_path, limit=32, options=HARDER | {"split": "train"})["all"]["score"]
    assert {line.name: [point.y for point in line.points] for line in chart.series} == {
        "run": [0.1, 0.2],
        "shortcut": pytest.approx([shortcut]),
    }
    assert "training tasks" in chart.y_title


def test_curves_on_other_tasks_are_neither_averaged_nor_drawn_together(tmp_path):
    usual, short, continued = (series_of(name, [1], [1]) for name in ("usual", "short", "continued"))
    few = [{"steps": 0, "score": 0.7, "tasks": 2}, {"steps": 32, "score": 0.9, "tasks": 2}]
    short.runs = [run._replace(curve=few) for run in short.runs]
    continued.runs = [run._replace(curve=few + run.curve[1:]) for run in continued.runs]
    on_all, on_two = curve_charts([usual, short, continued])
    assert [[point.y for point in line.points] for line in on_all.series[:-1]] == [[0.1, 0.2], [0.2]]
    assert ([line.name for line in on_two.series], on_two.y_title) == (
        ["short", "shortcut"],
        "Score on 2 training tasks",
    )
    shortcut = evaluate(WALK, "shortcut", tmp_path, limit=2, options=HARDER | {"split": "train"})["all"]["score"]
    assert on_two.series[-1].points[0].y == pytest.approx(shortcut)
