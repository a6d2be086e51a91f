"""Has an agent label pictures. That is a run whose tasks have no labels, and whose last marks are written as COCO."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sketchenv.canvas.images import encode_png, load_image, load_scaled
from sketchenv.envs.pencil import coco
from sketchenv.envs.pencil.label_files import find_labelled, find_unlabelled
from sketchenv.envs.pencil.own_pictures import UNNAMED
from sketchenv.envs.pencil.picture_tree import normalised
from sketchenv.evaluation.forecasts import RunForecast, forecast
from sketchenv.evaluation.runner import evaluate
from sketchenv.records.episode import Episode
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.util.extras import require_training
from sketchenv.util.files import replace_file
from sketchenv.version import __version__

ENV_ID = "Pencil-Annotate-v0"
OVERLAYS, EXPORTS = "overlays", "exports.log"  # in the run's folder. The log has a hash of each COCO file it wrote
OVERLAY_SIDES = 512, 1536  # the least and the most
COLOURS = np.array([(230, 159, 0), (86, 180, 233), (0, 200, 130), (240, 228, 66), (255, 80, 60), (230, 110, 230)])


class Annotated(NamedTuple):
    """What a job has written. `summary` is its run's, in which the scores mean nothing."""

    pictures: int
    objects: int
    cut_short: int  # pictures on which the agent was stopped, and might have marked more
    summary: dict[str, Any]


class AnnotationJob:
    """An `agent` that is to mark every `category` in some `pictures`, for the COCO file `out`.

    `options` are for `gym.make`. A policy's training gives the defaults of the size, the budget and the category.
    """

    def __init__(
        self, pictures: Path | str, agent: str, out: Path | str, category: str | None, options: dict[str, Any]
    ) -> None:
        self.agent, self.out, self._source = agent, Path(out), normalised(pictures)
        if self.out.suffix.lower() != ".json":
            raise ValueError(f"--out names the COCO file to write, such as masks.json, and not {out}")
        if agent == "expert":
            raise ValueError(
                "the expert follows labels, and these pictures have none: try shortcut, a policy or a model"
            )
        if others := options.keys() - {"size", "budget"}:
            raise ValueError(f"annotate can set size and budget, but not {min(others)}")
        self.folder = RunFolder(self.out.with_suffix(".run"))
        self._check_is_ours()
        self._pictures = [subject.picture for subject in find_unlabelled(pictures, category)]
        self.picture_folder = self._source if self._source.is_dir() else self._source.parent
        training = _training_of(agent)
        begun_with = self.folder.settings().options.get("category") if self.folder.is_run else None
        self.category: str = category or begun_with or _category_of(training.get("options", {}))
        rules = {name: value for name, value in training.get("env_settings", {}).items() if name in ("size", "budget")}
        self._options = rules | options | {"unlabelled": str(self._source), "category": self.category}

    def forecast(self, **settings: Any) -> RunForecast:
        """What is left of the job, as `sketchenv.evaluation.forecast` gives it for these `settings`."""
        return forecast(ENV_ID, self.agent, self.folder.path, options=self._options, **settings)

    def run(self, **settings: Any) -> Annotated:
        """Start or continue the job, and write the pictures that are finished. `settings` are those of `evaluate`."""
        summary = evaluate(ENV_ID, self.agent, self.folder.path, options=self._options, **settings)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        cut_short = 0
        with self.folder.lock():
            for task in self.folder.settings().tasks[ENV_ID]:
                episode = self.folder.episode(ENV_ID, task)
                if episode and episode.finished:
                    image, objects = self._export(task, episode)
                    images.append(image)
                    annotations += objects
                    cut_short += episode.ending not in ("done", "stopped")
            if images:
                self._write(images, annotations)
        return Annotated(len(images), len(annotations), cut_short, summary)

    def _export(self, task: int, episode: Episode) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Draws a picture's overlay, and returns its entry and those of its objects."""
        picture = self._pictures[task]
        name, upright = picture.relative_to(self.picture_folder).as_posix(), load_image(picture)
        height, width, _ = upright.shape
        *_, env = episode.replay()
        marks = np.asfortranarray(env.masks(height, width))  # type: ignore[attr-defined]
        overlay = name if name.lower().endswith(".png") else f"{name}.png"
        self.folder.replace(f"{OVERLAYS}/{overlay}", encode_png(_overlay(upright, marks), fast=True))
        numbers = np.unique(marks[marks > 0])
        shared = {"image_id": task + 1, "category_id": 1, "iscrowd": 0}
        objects = [
            {**shared, **coco.encode(marks == number), "score": round(1 - rank / len(numbers), 6)}
            for rank, number in enumerate(numbers)
        ]
        return {"id": task + 1, "file_name": name, "width": width, "height": height}, objects

    def _write(self, images: list[dict[str, Any]], annotations: list[dict[str, Any]]) -> None:
        way = Path(os.path.relpath(self.picture_folder, normalised(self.out).parent)).as_posix()
        description = f"Marked by {self.folder.settings().agent}, with sketchenv {__version__}"
        fields = {
            "info": {"description": description, coco.FOLDER_KEY: way},
            "licenses": [],
            "categories": [{"id": 1, "name": self.category}],
            "images": images,
            "annotations": [{"id": number, **each} for number, each in enumerate(annotations, 1)],
        }
        data = json.dumps(fields).encode()
        self._check_is_ours()
        self.folder.append(EXPORTS, _hash_of(data) + b"\n")  # first, so that a kill cannot leave a file unknown
        replace_file(self.out, data)

    def _check_is_ours(self) -> None:
        if self.out.exists() and _hash_of(self.out.read_bytes()) not in self.folder.read(EXPORTS).split():
            raise RunError(f"{self.out} was not written by this job, or has been edited: move it, or use another --out")
        if self.folder.is_run:
            is_foreign = "unlabelled" not in self.folder.settings().options
        else:
            is_foreign = bool(self.folder.names("[!.]*"))
        if is_foreign:
            raise RunError(
                f"{self.folder.path} would keep this job's records, but holds other files: use another --out"
            )


def _hash_of(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _training_of(agent: str) -> dict[str, Any]:
    """The settings of a policy's run, if that was on this env."""
    if not agent.startswith("policy:"):
        return {}
    require_training()
    from sketchenv.training import checkpoint

    settings = checkpoint.load(Path(agent.removeprefix("policy:")))["settings"]
    return settings if settings["env_id"].rpartition(":")[2] == ENV_ID else {}


def _category_of(options: dict[str, Any]) -> str:
    """The class that a run with these `options` trained on, if there was one, and its name can still be read."""
    if options.get("category") or not options.get("tasks"):
        return str(options.get("category") or UNNAMED)
    try:
        classes = {subject.category for subject in find_labelled(options["tasks"], None, options.get("images"))}
    except (ValueError, OSError):
        return UNNAMED
    return classes.pop() if len(classes) == 1 else UNNAMED


def _overlay(picture: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Each mark is tinted, within a solid rim."""
    from skimage import segmentation

    pixels = load_scaled(picture, int(np.clip(max(marks.shape), *OVERLAY_SIDES)))
    shown = np.asarray(Image.fromarray(marks.astype(np.int32)).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    is_marked = shown > 0
    opacity = np.where(segmentation.find_boundaries(shown, mode="inner")[is_marked], 1, 0.25)[:, None]
    pixels[is_marked] = (1 - opacity) * pixels[is_marked] + opacity * COLOURS[shown[is_marked] % len(COLOURS)]
    return pixels
