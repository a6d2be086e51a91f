import numpy as np
from helpers import ENV_IDS, cli
from PIL import Image

from sketchenv import Episode, similarity
from sketchenv.agents.painting import SAMPLE_PHOTO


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


def test_mistakes_get_a_line_and_lose_nothing(tmp_path):
    picture = tmp_path / "[red]a.png"
    picture.write_text("precious")
    for arguments, cause in (
        ((picture, "--out", tmp_path / "b.png"), "[red]a.png: it is corrupt"),
        ((picture, "--out", picture), "overwrite"),
        (("--out", tmp_path / "b.svg"), "must end in"),
    ):
        done = cli("paint", *arguments)
        assert done.returncode == 1
        assert cause in done.stderr
        assert "Traceback" not in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
