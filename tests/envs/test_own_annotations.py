"""A user's own labelled pictures, in the forms that tools save."""

import json

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from sketchenv.canvas.images import png_base64
from sketchenv.envs.pencil import coco
from sketchenv.envs.pencil.labels import CROWD, OUTSIDE, labels_of
from sketchenv.records.episode import Episode
from sketchenv.session import Session
from sketchenv.training.contents import all_contents, contents_of

ID, SHAPE = "Pencil-Annotate-v0", (48, 64)
BOXES = (4, 6, 30, 26), (40, 20, 56, 44)  # left, top, right and bottom


def box(left, top, right, bottom):
    mask = np.zeros(SHAPE, bool)
    mask[top:bottom, left:right] = True
    return mask


def polygon(left, top, right, bottom):
    return [[left, top, right, top, right, bottom, left, bottom]]


def packed(mask):
    return {"size": mask.shape, "counts": coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}


def plain(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": mask.shape, "counts": np.diff([0, *changes, mask.size]).tolist()}


TRUTH = (box(*BOXES[0]) + 2 * box(*BOXES[1])).astype(np.uint8)


def photo(seed=0):
    return np.random.default_rng(seed).integers(60, 80, (*SHAPE, 3), np.uint8) + (TRUTH > 0)[..., None] * np.uint8(100)


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)


def write_coco(path, names=("a.png",), objects=None, encoding="utf-8", **of_image):
    objects = [{"segmentation": polygon(*each)} for each in BOXES] if objects is None else objects
    images = [{"id": i, "file_name": name, "height": 48, "width": 64, **of_image} for i, name in enumerate(names)]
    annotations = [{"image_id": image["id"], "category_id": 1, **each} for image in images for each in objects]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}), encoding)


def started(tasks, task=0, **options):
    env = gym.make(ID, tasks=tasks, **options).unwrapped
    env.reset(options={"task": task})
    return env


def has_objects(env, expected):
    """Whatever their numbers."""
    found = env.state.labels[: len(expected), : expected.shape[1]]
    pairs = set(zip(found.ravel().tolist(), expected.ravel().tolist(), strict=True))
    is_one_to_one = len(pairs) == len(np.unique(found)) == len(np.unique(expected))
    return is_one_to_one and all(min(ours, 1) == min(theirs, 1) for ours, theirs in pairs)


@pytest.mark.parametrize(
    ("file", "picture", "name"),
    [
        ("annotations/instances_val2017.json", "val2017/a.png", "a.png"),
        ("annotations/instances_default.json", "images/default/a.png", "a.png"),
        ("train/_annotations.coco.json", "train/a.png", "a.png"),
        ("result.json", "images/a.png", "images\\a.png"),
        ("result.json", "\u00e9.png", "e\u0301.png"),
        ("result.json", "images/a.png", "..\\..\\label-studio\\media\\upload\\4\\a.png"),
        ("result.json", "images/a b.png", "/data/local-files/?d=photos/a%20b.png"),
    ],
)
def test_each_tools_layout_is_read(tmp_path, file, picture, name):
    save(tmp_path / picture, photo())
    write_coco(tmp_path / file, [name], encoding="utf-8-sig")
    for tasks in (tmp_path, tmp_path / file):
        env = started(tasks)
        assert has_objects(env, TRUTH) and env.problem["instruction"] == "Mark every cat."
        assert (env.shape, env.budget, env.levels) == ((64, 64), 24, (3,))


def test_runs_decode_to_what_pycocotools_encoded():
    rng = np.random.default_rng(0)
    for share in (0, 0.002, 0.5, 0.998, 1):
        mask = rng.random((301, 203)) < share
        assert (coco.decode(packed(mask), mask.shape) == mask).all()
        assert (coco.decode(plain(mask), mask.shape) == mask).all()


def test_crowds_boxes_overlaps_and_classes(tmp_path):
    small, crowd, boxed, brushed = (8, 8, 12, 12), (0, 20, 36, 40), (58, 0, 62, 6), (34, 0, 44, 8)
    objects = [
        {"segmentation": packed(box(*small))},
        {"segmentation": polygon(*BOXES[0])},
        {"segmentation": plain(box(*crowd)), "iscrowd": 1},
        {"segmentation": [], "bbox": [58, 0, 4, 6]},
        {"segmentation": plain(box(*brushed)), "iscrowd": 1, "attributes": {"occluded": False}},  # as CVAT has it
        {"segmentation": polygon(*BOXES[1]), "category_id": 2},
    ]
    save(tmp_path / "a.png", photo())
    write_coco(tmp_path / "a.json", objects=objects)
    cats = np.select([box(*small), box(*BOXES[0]), box(*brushed), box(*crowd) | box(*boxed)], [1, 2, 3, CROWD])
    assert has_objects(started(tmp_path), cats) and started(tmp_path).num_tasks == 2
    dogs = started(tmp_path, category="dog")
    assert has_objects(dogs, box(*BOXES[1]) * 1) and dogs.num_tasks == 1
    with pytest.raises(ValueError, match="It has cat, dog"):
        started(tmp_path, category="cow")


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "no annotations"),
        ([{"segmentation": [], "bbox": [1, 1, 5, 5]}], "only boxes"),
        ([{"segmentation": {"size": SHAPE, "counts": [5, 10**7]}}], "does not cover"),
        ([{"segmentation": {"size": SHAPE, "counts": "55"}}], "does not cover"),
        ([{"segmentation": {"size": SHAPE, "counts": "5oo"}}], "not compressed RLE"),
        ([{"segmentation": {"size": [10**6, 10**6], "counts": [1]}}], "a picture has 1 to"),
        ([{"segmentation": polygon(0, 0, 1e12, float("nan"))}], "near the picture"),
        ([{"segmentation": 7}], "cannot be used"),
        ([{"category_id": 9}], "category_id 9"),
    ],
)
def test_bad_annotations_are_explained(tmp_path, objects, message):
    save(tmp_path / "a.png", photo())
    write_coco(tmp_path / "a.json", objects=objects)
    with pytest.raises(ValueError, match=message):
        started(tmp_path)


def test_a_name_stays_in_the_tree_and_in_its_split(tmp_path):
    save(tmp_path / "other/a.png", photo())
    for name in ("../other/a.png", str(tmp_path / "other/a.png")):
        write_coco(tmp_path / "set/a.json", [name])
        with pytest.raises(ValueError, match="not found under"):
            started(tmp_path / "set")
        assert has_objects(started(tmp_path / "set", images=tmp_path / "other"), TRUTH)
    save(tmp_path / "set/b.png", photo())
    write_coco(tmp_path / "set/a.json", ["b.png", "a.png"])
    with pytest.raises(ValueError, match=r"'a\.png', which was not found"):
        started(tmp_path)
    write_coco(tmp_path / "set/a.json", ["b.png"])
    write_coco(tmp_path / "other/a.json")
    with pytest.raises(ValueError, match=r"several COCO files.*other/a\.json, set/a\.json"):
        started(tmp_path)


def test_labels_follow_a_picture_that_was_scaled_or_is_turned(tmp_path):
    write_coco(tmp_path / "a.json")
    save(tmp_path / "a.png", photo().repeat(2, 0).repeat(2, 1))
    assert has_objects(started(tmp_path), TRUTH.repeat(2, 0).repeat(2, 1))
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.png", photo(), exif=exif)  # labelled as it is stored
    assert has_objects(started(tmp_path, size=64), np.rot90(TRUTH, -1))
    save(tmp_path / "a.png", np.rot90(photo()), exif=exif)  # and as it is shown
    assert has_objects(started(tmp_path, size=64), TRUTH)
    save(tmp_path / "a.png", photo()[:, :48])
    with pytest.raises(ValueError, match="48 by 48 px, but its labels are for 64 by 48"):
        started(tmp_path, size=64)


def test_a_tiny_object_is_still_a_task(tmp_path):
    mask = np.zeros((480, 640), np.uint8)
    mask[1, 1] = 1
    save(tmp_path / "a.png", mask)
    save(tmp_path / "a_mask.png", mask)
    assert (started(tmp_path, size=64).state.labels > 0).sum() == 1


@pytest.mark.parametrize("is_embedded", [True, False])
def test_labelme(tmp_path, is_embedded):
    patch = np.triu(np.ones((6, 6), np.uint8))
    shapes = [
        {"label": "cat", "points": [[29, 25], [4, 6]], "shape_type": "rectangle", "group_id": 0},
        {"label": "cat", "points": [[40, 20], [55, 20], [55, 43], [40, 43]], "group_id": 0},
        {"label": "cat", "points": [[40, 2], [45, 7]], "shape_type": "mask", "mask": png_base64(patch)},
        {"label": "cat", "points": [[1, 1]], "shape_type": "point"},
        {"label": "dog", "points": [[20, 30], [26, 38]], "shape_type": "circle"},
    ]
    fields = {"shapes": shapes, "imagePath": "..\\photos\\a.png", "imageHeight": 48, "imageWidth": 64}
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.json").write_text(json.dumps(fields | {"imageData": is_embedded and png_base64(photo())}))
    if not is_embedded:
        save(tmp_path / "photos/a.png", photo())
    cats = TRUTH.clip(0, 1)
    cats[2:8, 40:46] = 2 * patch
    assert has_objects(started(tmp_path), cats) and (started(tmp_path).problem["image"][:48] == photo()).all()
    dog = np.argwhere(started(tmp_path, 1).state.labels > 0)
    assert dog.mean(0).tolist() == [30, 20] and len(dog) == pytest.approx(np.pi * 10.5**2, rel=0.03)


def with_palette(labels):
    picture = Image.fromarray(labels)
    picture.putpalette(list(range(256)) * 3)
    return picture


COLOURS = np.array([(255, 255, 255), (200, 0, 0), (0, 0, 200)], np.uint8)
MASKS = {
    "8 bits": ("images/a.png", {"masks/a.png": TRUTH}),
    "16 bits": ("a_img.tif", {"a_masks.tif": TRUTH * np.uint16(256)}),
    "palette": ("PNGImages/a.png", {"PedMasks/a_mask.png": with_palette(TRUTH)}),
    "colours": ("a.jpg", {"a_mask.png": COLOURS[TRUTH]}),
    "binary": ("a.png", {"a_mask.png": TRUTH > 0}),
    "the bowl": ("a/images/a.png", {"a/masks/x.png": TRUTH == 1, "a/masks/y.png": (TRUTH == 2) * np.uint8(255)}),
    "folders": ("images/a.png", {"masks/a/1.png": TRUTH == 1, "masks/a/2.png": TRUTH == 2}),
}


@pytest.mark.parametrize("kind", MASKS)
def test_instance_masks(tmp_path, kind):
    picture, masks = MASKS[kind]
    for name, content in {picture: photo(), **masks}.items():
        save(tmp_path / name, content)
    env = started(tmp_path, category="cell")
    assert has_objects(env, TRUTH) and (env.num_tasks, env.budget) == (1, 24)
    assert env.problem["instruction"] == "Mark every cell."


def test_a_smoothed_mask_and_no_labels_are_refused(tmp_path):
    save(tmp_path / "a.png", photo())
    with pytest.raises(ValueError, match=r"no labels.*sketchenv annotate"):
        started(tmp_path)
    disc = np.hypot(*np.mgrid[-24:24, -32:32])
    save(tmp_path / "a_mask.png", ((18 - disc).clip(0, 1) * 255).astype(np.uint8))
    with pytest.raises(ValueError, match="soft edges"):
        started(tmp_path)


@pytest.fixture
def twelve(tmp_path):
    for number in range(12):
        save(tmp_path / f"{number}.png", photo(number // 2))
    objects = [{"segmentation": polygon(*each), "category_id": 1 + i // 2} for i, each in enumerate([*BOXES, BOXES[0]])]
    write_coco(tmp_path / "a.json", [f"{number}.png" for number in range(12)], objects)
    return tmp_path


def test_no_picture_is_on_both_sides(twelve):
    training, test = (started(twelve, holdout=0.5, split=split) for split in ("train", "test"))
    assert training.num_tasks is None and test.num_tasks % 4 == 0
    assert not set(all_contents(training)) & set(all_contents(test))
    cats, dogs = (started(twelve, category=name) for name in ("cat", "dog"))
    assert set(contents_of(dogs, [0])[0]) & set(all_contents(cats))


def test_variations_keep_labels_on_their_objects(twelve):
    env, poses, widths = started(twelve, holdout=0.5, category="cat"), set(), set()
    for task in range(100):
        problem = env._generate(task)
        labels = labels_of(problem["regions"])
        inside = labels != OUTSIDE
        assert ((problem["image"][..., 0] > 120) == (labels > 0))[inside].mean() > 0.97
        assert np.unique(labels[labels > 0]).tolist() == [1, 2]
        small, large = sorted((np.argwhere(labels == number) for number in (1, 2)), key=len)
        way = small.mean(0) - large.mean(0)
        poses.add((*np.sign(way), abs(way[0]) > abs(way[1])))
        widths.add(min(inside[0].sum(), inside[:, 0].sum()))
    assert len(poses) == 8 and 38 <= min(widths) < 41 and 57 < max(widths) <= 60


def test_a_record_replays_without_the_files(twelve):
    env = started(twelve)
    episode = Session(env).play_out(iter(env.demonstration, None))
    episode.save(twelve / "episode.jsonl")
    for file in [*twelve.glob("*.png"), twelve / "a.json"]:
        file.unlink()
    *_, last = Episode.load(twelve / "episode.jsonl").replay()
    assert last.metrics["score"] == episode.metrics["score"] > 0.9
