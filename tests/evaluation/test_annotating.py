"""`sketchenv annotate`, and the teacher's mark."""

import json

import gymnasium as gym
import numpy as np
import pytest
from model_server import serving
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

from sketchenv.agents.scripted import TEACHER
from sketchenv.cli import app
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.plans import plan_run

ID = "Pencil-Annotate-v0"
SQUARE = '{"tool": "polygon", "points": [[100, 100], [300, 100], [300, 300], [100, 300]]}\n{"tool": "submit"}'
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools's


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def discs(height, width):
    rows, columns = np.mgrid[:height, :width]
    return [np.hypot(rows - height * 0.4, columns - width * at) < min(height, width) / 7 for at in (0.25, 0.7)]


@pytest.fixture
def photos(tmp_path):
    for name, shape in (("a.png", (90, 160)), ("b.png", (200, 150)), ("more/a.png", (100, 100))):
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.any(discs(*shape), 0) * np.uint8(200)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_masks_have_each_pictures_size_and_load_again(photos):
    out = photos / "masks.json"
    for _ in range(2):  # the first one's overlays are no pictures to label
        done = run("annotate", photos, "--agent", "shortcut", "--category", "coin", "--set", "size=128", "--out", out)
        assert "6 masks of coin in 3 pictures" in done.output and "score" not in done.output.lower()
    found = COCO(out)
    for image in found.imgs.values():
        objects = found.imgToAnns[image["id"]]
        assert Image.open(photos / image["file_name"]).size == (image["width"], image["height"])
        assert (photos / "masks.run/overlays" / image["file_name"]).exists()
        assert [each["score"] for each in objects] == [1, 0.5]
        in_order = sorted(objects, key=lambda each: each["bbox"][0])
        for each, disc in zip(in_order, discs(image["height"], image["width"]), strict=True):
            mask = found.annToMask(each) > 0
            assert (mask & disc).sum() / (mask | disc).sum() > 0.85 and each["area"] == mask.sum()
    assert gym.make(ID, tasks=photos).unwrapped.num_tasks == 3


def test_a_model_is_not_paid_twice(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    out = tmp_path / "masks.json"
    with serving(lambda request: SQUARE) as server:
        command = ["annotate", photos, "--agent", "openai:m", "--base-url", f"{server.url}/v1", "--out", out]
        command += ["--set", "budget=8", "--concurrency", 1]
        assert "Dry run" in run(*command, "--dry-run").output and list(tmp_path.iterdir()) == [photos]
        assert run(*command, "--max-calls", 2).exit_code == 3 and len(COCO(out).imgs) == 2
        (tmp_path / "masks.run/episodes" / ID / "1.jsonl").unlink()  # as after a kill, with the answer on disk
        assert run(*command).exit_code == 0 and server.count == 3
    assert [each["bbox"] for each in COCO(out).anns.values()] == [[16, 16, 32, 32], [20, 20, 40, 40], [10, 10, 20, 20]]
    assert gym.make(ID, tasks=out).unwrapped.num_tasks == 3


def test_what_is_not_its_own_is_left_alone(photos, tmp_path):
    out = tmp_path / "masks.json"
    command = ["annotate", photos / "a.png", "--agent", "shortcut", "--out"]
    assert run(*command, out).exit_code == 0
    edited = json.dumps(json.loads(out.read_text()) | {"annotations": []})
    out.write_text(edited)
    assert "has been edited" in str(run(*command, out).exception) and out.read_text() == edited
    (tmp_path / "other.run/overlays").mkdir(parents=True)
    assert "holds other files" in str(run(*command, tmp_path / "other.json").exception)
    assert "follows labels" in str(run("annotate", photos, "--agent", "expert", "--out", tmp_path / "x.json").exception)
    with pytest.raises(ValueError, match="no labels"):
        evaluate(ID, "shortcut", tmp_path / "run", options={"tasks": str(photos)})


def test_the_expert_is_marked_as_a_teacher_on_own_tasks_alone(tmp_path):
    task = tmp_path / "tasks/one"
    task.mkdir(parents=True)
    for name in ("image.png", "mask.png"):
        Image.fromarray(discs(64, 64)[0]).save(task / name)
    (task / "instruction.txt").write_text("Outline it.")
    outline = "Easel-AppleOutline-v0"
    assert plan_run(outline, "expert", tmp_path, options={"tasks": str(task)}).settings.caveats == {outline: [TEACHER]}
    assert not plan_run(f"{outline},{ID}", "expert", tmp_path).settings.caveats

    (task / "mask.png").rename(task / "image_mask.png")
    assert evaluate(ID, "expert", tmp_path / "expert", options={"tasks": str(task)})["notes"] == [TEACHER]
    evaluate(ID, "blank", tmp_path / "blank", options={"tasks": str(task)})
    assert "follows the labels" in " ".join(run("report", tmp_path / "blank").output.split())
    assert "teacher: follows the labels</span>" in (tmp_path / "blank/report.html").read_text()
