import json
import re
import resource
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import ENV_IDS, TESTS, cli
from model_server import serving
from PIL import Image

from sketchenv import Episode, similarity
from sketchenv.agents.painting import SAMPLE_PHOTO, begin_painting
from sketchenv.agents.scripted import Expert
from sketchenv.cli.display import print_table
from sketchenv.cli.options import parse_assignments


def test_list_names_every_env():
    listing = cli("list").stdout
    assert all(env_id in listing for env_id in ENV_IDS)


def test_paint_prints_the_score_of_the_picture_it_writes(tmp_path):
    done = cli("paint", "--strokes", 8, "--out", tmp_path / "new" / "a.PNG")
    score = similarity(*(np.array(Image.open(path)) for path in (tmp_path / "new" / "a.PNG", SAMPLE_PHOTO))).score
    assert f"score {score:.4f}" in done.stdout


def test_paint_keeps_the_aspect_ratio_and_its_episode_replays(tmp_path):
    Image.open(SAMPLE_PHOTO).resize((300, 200)).save(tmp_path / "wide.jpg")
    cli("paint", tmp_path / "wide.jpg", "--strokes", 5, "--size", 60, "--out", tmp_path / "a.jsonl")
    (tmp_path / "wide.jpg").unlink()
    assert Episode.load(tmp_path / "a.jsonl").finished
    assert cli("replay", tmp_path / "a.jsonl", "--out", tmp_path / "a.gif").returncode == 0
    with Image.open(tmp_path / "a.gif") as animation:
        assert (animation.size, animation.n_frames) == ((60, 40), 6)


def test_a_panorama_is_painted_whole():
    panorama = np.zeros((10, 400, 3), np.uint8)
    panorama[:, :20] = 255
    reference = begin_painting(Expert(), "expert", panorama, 1, 128).env.problem["reference"]
    assert (reference.shape, reference[8, 0, 0]) == ((16, 640, 3), 255)


def test_paint_searches_small_and_draws_large(tmp_path):
    outputs = [word for name in ("a.png", "a.jsonl") for word in ("--out", tmp_path / name)]
    done = cli("paint", "--agent", "painter", "--strokes", 6, "--size", 700, "--search-size", 32, *outputs)
    episode = Episode.load(tmp_path / "a.jsonl")
    assert (episode.header.agent, episode.header.options["size"], "at 32 px" in done.stdout) == (
        "painter",
        [32, 32],
        True,
    )
    cli("replay", tmp_path / "a.jsonl", "--size", 700, "--out", tmp_path / "b.png")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert Image.open(tmp_path / "a.png").size == (700, 700)


def test_a_model_paints_and_its_failure_keeps_the_strokes(tmp_path):
    stroke = {"start": [0, 0], "control": [500, 500], "end": [900, 900], "radius": [500, 500], "opacity": [900, 900]}
    answers = iter([json.dumps({"tool": "brush_stroke", **stroke, "color": [0, 90, 0]}), "No idea.", (401, "No key.")])
    with serving(lambda request: next(answers)) as server:
        done = cli("paint", "--agent", "openai:m", "--base-url", server.url, "--out", tmp_path / "a.png")
    assert (done.returncode, "2 strokes, of which 1 were invalid" in done.stdout) == (1, True)
    assert Image.open(tmp_path / "a.png").getpixel((64, 64)) == pytest.approx((25.5, 106.5, 25.5), abs=0.5)


def test_mistakes_get_a_line_and_lose_nothing(tmp_path):
    picture = tmp_path / "[red]a.png"
    picture.write_text("precious")
    for arguments, cause in (
        ((picture, "--out", tmp_path / "b.png"), "[red]a.png: it is corrupt"),
        ((picture, "--out", picture), "overwrite"),
        (("--out", tmp_path / "b.png", "--out", tmp_path / "b.pdf"), "must end in"),
        (("--out", tmp_path / "b.gif", "--size", 5000), "the size of a .gif"),
        (("--out", tmp_path / "b.png", "--agent", "mean-fill", "--effort", 2), "--agent expert"),
        (("--out", tmp_path / "b.png", "--agent", "artist"), "no artist agent"),
    ):
        done = cli("paint", *arguments)
        assert done.returncode == 1
        assert cause in done.stderr
        assert "Traceback" not in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_ctrl_c_saves_the_strokes_so_far(tmp_path):
    code = f"""import os, signal, sys
from sketchenv import cli
from sketchenv.envs.easel.painting import PaintingEnv
expert = PaintingEnv.expert
PaintingEnv.expert = lambda env, *rest: (env.steps == 2 and os.kill(os.getpid(), signal.SIGINT)) or expert(env, *rest)
sys.argv[1:] = ["paint", "--out", {str(tmp_path / "a.jsonl")!r}]
cli.main()"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 130
    assert len(list(Episode.load(tmp_path / "a.jsonl").frames())) == 4


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.jsonl", "a.mp4"])
def test_a_write_that_fails_leaves_the_old_output(tmp_path, name):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    cli("paint", "--strokes", 1, "--out", tmp_path / name)
    before = (tmp_path / name).read_bytes()
    done = cli("paint", "--strokes", 9, "--out", tmp_path / name, preexec_fn=small_disk)
    assert (done.returncode, name in done.stderr) == (1, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    "twice",
    [
        "--agent blank --agent=random",
        "--agent blank --set budget=2 --set budget=3",
        "--agent blank --chat sketches=none --sketches blank",
    ],
)
def test_an_option_given_twice_is_an_error(tmp_path, twice):
    done = cli("eval", ENV_IDS[0], *twice.split(), "--out", tmp_path / "run")
    assert (done.returncode, "given twice" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_prompt_file_in_any_usual_encoding(tmp_path, encoding):
    (tmp_path / "prompt.txt").write_bytes("Café, vite.\r\n$tools".encode(encoding))
    assert parse_assignments([f"a=@{tmp_path / 'prompt.txt'}"], read_files=True) == {"a": "Café, vite.\n$tools"}


def test_the_report_command_that_eval_prints_runs_for_a_users_env(tmp_path):
    examples, out = TESTS.parent / "examples", tmp_path / "a b"
    done = cli("eval", "new_env:LargerDisc-v0", "--agent", "blank", "--limit", 1, "--out", out, cwd=examples)
    _, *arguments = shlex.split(done.stdout.rpartition("run: ")[2])
    assert cli(*arguments, cwd=examples).returncode == 0
    assert (out / "report.html").exists()


@pytest.mark.parametrize(("terminal", "lines"), [(100, 3), (40, 4), (20, 3)])
def test_a_table_wraps_only_where_that_makes_it_fit(monkeypatch, capsys, terminal, lines):
    monkeypatch.setenv("COLUMNS", str(terminal))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["Env", "Final"], [["Easel-Programmatic-v0", "0.472 [0.133, 0.841]"]])
    printed = re.sub(r"\x1b\[\d*m", "", capsys.readouterr().out)
    assert len(printed.splitlines()) == lines
    assert printed.split()[3:] == ["Easel-Programmatic-v0", "0.472", "[0.133,", "0.841]"]
    assert terminal == 20 or max(map(len, printed.splitlines())) <= terminal
