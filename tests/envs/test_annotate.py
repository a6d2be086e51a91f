import contextlib
import io

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.path import Path as Outline
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sketchenv import Episode, ToolCall
from sketchenv.canvas.raster import stroke_weights
from sketchenv.core.baselines import expert_moves
from sketchenv.session import Session
from sketchenv.wrappers import ChatWrapper

ANNOTATE, SIDE = "Pencil-Annotate-v0", 200


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def polygon(*sides):
    return ToolCall("polygon", {"points": box(*sides)})


def with_labels(labels, **options):
    env = gym.make(ANNOTATE, size=SIDE, **options)
    image = np.zeros((*np.shape(labels), 3), np.uint8)
    env.reset(options={"image": image, "labels": labels, "instruction": "Mark every box."})
    return env


def two_boxes():
    labels = np.zeros((SIDE, SIDE), int)
    labels[20:60, 20:60], labels[20:60, 60:100] = 7, 300
    return with_labels(labels)


def panoptic_quality(labels, marks, count):
    objects, summed, matches, extras = [labels == n for n in np.unique(labels[labels > 0])], 0, 0, 0
    for mark in (marks == number for number in range(1, count + 1)):
        iou = max((mark & each).sum() / (mark | each).sum() for each in objects)
        summed, matches = summed + iou * (iou > 0.5), matches + (iou > 0.5)
        extras += iou <= 0.5 and (mark & (labels == -1)).sum() <= mark.sum() / 2
    return summed / (matches + (len(objects) - matches) / 2 + extras / 2)


def coco_ap(labels, marks, count):
    def entry(mask, **fields):
        rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        return {"image_id": 1, "category_id": 1, "segmentation": rle, "area": mask.sum(), **fields}

    truth = COCO()
    numbers = [number for number in np.unique(labels) if number]
    truth.dataset = {
        "info": {},
        "images": [{"id": 1, "height": SIDE, "width": SIDE}],
        "categories": [{"id": 1}],
        "annotations": [entry(labels == n, id=n + 2, iscrowd=int(n == -1)) for n in numbers],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        found = truth.loadRes([entry(marks == number, score=1 / number) for number in range(1, count + 1)])
        judge = COCOeval(truth, found, "segm")
        judge.evaluate()
        judge.accumulate()
    return judge.eval["precision"][:, :, 0, 0, -1].mean()


@pytest.mark.parametrize("seed", range(25))
def test_the_scores_equal_brute_force_and_pycocotools(seed):
    rng, labels = np.random.default_rng(seed), np.zeros((SIDE, SIDE), int)
    boxes = np.tile(rng.integers(0, 160, (12, 2)), 2) + np.pad(rng.integers(8, 40, (12, 2)), ((0, 0), (2, 0)))
    for number, (left, top, right, bottom) in zip([-1, -1, *range(1, 11)], boxes, strict=True):
        labels[top:bottom, left:right] = number
    env = with_labels(labels)
    for sides in boxes[rng.integers(12, size=14)]:
        *_, info = env.step(polygon(*(5 * (sides + rng.normal(0, seed % 4, 4))).clip(0, 1000).tolist()))
    *_, info = env.step(rng.random(13, np.float32) * np.float32([1] * 6 + [0.1] * 7))
    if seed % 2:
        y, x = np.argwhere(env.state.marks)[0]
        *_, info = env.step(ToolCall("remove", {"point": [5 * x + 2, 5 * y + 2]}))
    marks, count = env.masks(SIDE, SIDE), int(info["marks"])
    assert np.array_equal(marks, env.state.marks)
    assert info["score"] == pytest.approx(panoptic_quality(labels, marks, count), abs=1e-12)
    assert info["mask_ap"] == pytest.approx(coco_ap(labels, marks, count), abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_a_shape_takes_the_pixels_whose_centres_it_covers(seed):
    rng, env = np.random.default_rng(seed), two_boxes()
    start, corners = env.snapshot(), rng.uniform(0, 1000, (3 + 6 * seed, 2))
    env.step(ToolCall("polygon", {"points": corners.tolist()}))
    centres = np.stack(np.meshgrid(*[5 * np.arange(SIDE) + 2.5] * 2), 2).reshape(-1, 2)
    assert np.array_equal(env.state.marks.ravel(), Outline(corners).contains_points(centres))

    env.restore(start)
    env.step(stroke := rng.random(13, np.float32))
    stroke[[7, 9]] = 1
    assert np.array_equal(env.state.marks, stroke_weights(stroke, SIDE, SIDE)[:SIDE, :SIDE] > 0.5)


def test_a_stroke_extends_the_mark_on_which_it_starts():
    env = two_boxes()
    for start, end, marks in (([130, 150], [270, 150], 1), ([200, 160], [200, 260], 1), ([400, 200], [400, 200], 2)):
        call = ToolCall("brush_stroke", {"start": start, "control": start, "end": end, "radius": [300, 300]})
        assert env.step(call)[4]["marks"] == marks


def test_each_object_needs_its_own_mark_and_every_other_one_costs():
    env = two_boxes()
    assert env.step(polygon(100, 100, 500, 300))[4]["score"] == 0
    assert env.step(ToolCall("remove", {"point": [900, 900]}))[4]["invalid"]
    env.step(ToolCall("remove", {"point": [200, 200]}))
    assert np.array_equal(*map(env.observe().get, ("canvas", "reference")))
    env.step(polygon(100, 100, 300, 300))
    env.step(polygon(100, 100, 400, 300))  # the first keeps its pixels
    assert env.step(ToolCall("extend", {"point": [350, 200], "points": box(400, 100, 500, 300)}))[4]["score"] == 1
    *_, info = env.step(polygon(100, 100, 300, 300))
    assert (info["score"], "still counts" in info["feedback"]) == (0.8, True)
    assert env.step(ToolCall("remove", {"point": [200, 200]}))[4]["marks"] == 2


def test_a_wide_picture_keeps_its_shape_and_its_masks_their_own_size(tmp_path):
    labels = np.zeros((400, 1000), np.uint16)
    labels[100:300, 500:900] = 1000
    env = with_labels(labels)
    episode = Session(env).play_out([polygon(500, 100, 900, 300), polygon(0, 350, 100, 1000)])
    assert np.array_equal(env.masks(400, 1000) == 1, labels > 0)
    assert (env.state.marks[80:].any(), env.metrics["score"]) == (False, pytest.approx(2 / 3))
    episode.save(tmp_path / "a.jsonl")
    assert [each.metrics for each in Episode.load(tmp_path / "a.jsonl").replay()][-1] == env.metrics


@pytest.mark.parametrize(
    "labels", [np.ones((9, 9)), np.ones((9, 9, 1), int), np.zeros((9, 9), int), np.full((9, 9), -2)], ids=range(4)
)
def test_bad_labels_are_refused(labels):
    with pytest.raises(ValueError, match="label"):
        gym.make(ANNOTATE).reset(options={"image": np.zeros((9, 9)), "labels": labels, "instruction": "Mark."})


@pytest.mark.parametrize("level", [1, 3, 6])
def test_the_experts_polygons_come_from_the_pixels_and_fit_one_reply(level):
    chat = ChatWrapper(gym.make(ANNOTATE, level=level))
    chat.reset(seed=0)
    env, start = chat.unwrapped, chat.snapshot()
    env.state.labels[env.state.labels > 0] = 1
    [reply] = chat.turns.write(expert_moves(env))
    chat.restore(start)
    assert '"polygon"' in reply
    assert chat.step(reply)[4]["score"] > 0.92


@pytest.mark.parametrize("name", ["random", "grid of polygons", "duplicates"])
def test_marks_without_the_skill_earn_little_from_the_default_level_up(name):
    scores = []
    for level, task in [(3, 0), (3, 1), (3, 2), (3, 3), (4, 0)]:
        env = gym.make(ANNOTATE, level=level, split="test")
        env.reset(options={"task": task})
        scores.append(Session(env).play_out(env.baselines.exploits[name](env, task)).metrics["score"])
    assert np.mean(scores) < 0.15
