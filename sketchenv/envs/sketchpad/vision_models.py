"""The models behind the vision tools. They run outside the sandbox, and load on first use."""

import dataclasses
import functools
import hashlib
import threading
from typing import Any

import cachetools
import numpy as np
from PIL import Image

from sketchenv.sandbox.notebook import png_base64
from sketchenv.util.extras import require

MAX_NAMES, MAX_NAME_LENGTH, MAX_BOXES, MAX_MASKS = 10, 40, 20, 40
PROMPT_GRID = 8  # SAM is prompted at this many points a side
_lock = threading.Lock()
_answers: cachetools.FIFOCache[Any, Any] = cachetools.FIFOCache(256)  # a new worker runs the earlier cells again


class ModelUnavailable(ImportError):
    """A vision model cannot be loaded."""


@dataclasses.dataclass(frozen=True)
class VisionModels:
    """The models that answer the vision tools. Each is a Hugging Face name or a local folder."""

    detector: str
    segmenter: str
    depth_model: str
    detection_threshold: float

    def __call__(self, tool: str, picture: np.ndarray, words: list[str]) -> dict[str, Any]:
        """Answers a request from the sandbox, whose arguments are untrusted."""
        use = {"detection": self._detect, "segmentation": self._segment, "depth": self._estimate_depth}.get(tool)
        if use is None:
            return {"error": "there is no such tool"}
        shorter, longer = sorted(picture.shape[:2])
        if shorter < 8 or longer > 20 * shorter:
            return {"error": "the image is too small or too thin"}
        names_fit = 0 < len(words) <= MAX_NAMES and all(0 < len(word.strip()) <= MAX_NAME_LENGTH for word in words)
        if tool == "detection" and not (names_fit and all(map(str.isprintable, words))):
            return {"error": f"give 1 to {MAX_NAMES} names of up to {MAX_NAME_LENGTH} characters"}
        key = self, tool, picture.shape, hashlib.sha256(picture.tobytes()).digest(), *words
        with _lock:
            if key not in _answers:
                _answers[key] = use(Image.fromarray(picture), words)

            return {"result": _answers[key]}

    def _detect(self, image: Image.Image, names: list[str]) -> list[dict[str, Any]]:
        processor, model = _load("AutoModelForZeroShotObjectDetection", self.detector, "detector")
        found = []
        for name in names:  # one at a time, so that a box's name never depends on how a model splits a phrase
            phrase = " ".join(name.replace(".", " ").split())  # Grounding DINO takes a full stop for a list of names
            inputs = processor(images=image, text=[[phrase]], return_tensors="pt", truncation=True)
            [result] = processor.post_process_grounded_object_detection(
                model(**inputs), threshold=self.detection_threshold, target_sizes=[image.size[::-1]]
            )
            for score, corners in zip(result["scores"].tolist(), result["boxes"].numpy(), strict=True):
                left, top, right, bottom = (corners / (*image.size, *image.size)).clip(0, 1).round(4).tolist()
                if right > left and bottom > top:
                    box = [left, top, round(right - left, 4), round(bottom - top, 4)]
                    found.append({"name": name, "score": score, "box": box})
        return sorted(found, key=lambda item: -item["score"])[:MAX_BOXES]

    def _segment(self, image: Image.Image, _: list[str]) -> str:
        """A picture of mask numbers, with 0 for none."""
        processor, model = _load("AutoModelForMaskGeneration", self.segmenter, "segmenter")
        image.thumbnail((384, 384))
        steps = (np.arange(PROMPT_GRID) + 0.5) / PROMPT_GRID
        points = [[[x * image.width, y * image.height]] for y in steps for x in steps]
        inputs = processor(images=image, input_points=[points], return_tensors="pt")
        embedding = model.get_image_embeddings(inputs["pixel_values"])
        candidates: list[tuple[float, np.ndarray]] = []
        for some in inputs["input_points"].split(PROMPT_GRID, dim=1):
            output = model(image_embeddings=embedding, input_points=some.float())
            quality, best = output.iou_scores[0].max(1)
            logits = output.pred_masks[:, range(len(best)), best][:, :, None]
            [masks] = processor.post_process_masks(logits, inputs["original_sizes"], inputs["reshaped_input_sizes"])
            candidates += zip(quality.tolist(), masks[:, 0].numpy(), strict=True)
        kept: list[np.ndarray] = []
        for quality, mask in sorted(candidates, key=lambda pair: -pair[0]):
            is_new = all((mask & other).sum() < 0.7 * (mask | other).sum() for other in kept)
            if quality > 0.85 and mask.mean() > 0.002 and is_new and len(kept) < MAX_MASKS:
                kept.append(mask)
        labels = np.zeros(image.size[::-1], np.uint8)
        for number, mask in enumerate(sorted(kept, key=lambda mask: -mask.sum()), 1):  # small ones on top
            labels[mask] = number
        return png_base64(labels)

    def _estimate_depth(self, image: Image.Image, _: list[str]) -> str:
        """Brighter is nearer."""
        processor, model = _load("AutoModelForDepthEstimation", self.depth_model, "depth_model")
        output = model(**processor(images=image, return_tensors="pt"))
        nearness = processor.post_process_depth_estimation(output, [image.size[::-1]])[0]["predicted_depth"].numpy()
        return png_base64(np.rint(255 * (nearness - nearness.min()) / max(np.ptp(nearness), 1e-30)).astype(np.uint8))


@functools.cache
def _load(kind: str, name: str, option: str) -> tuple[Any, Any]:
    require("vision", "torch", "transformers")
    import transformers

    try:
        processor = transformers.AutoProcessor.from_pretrained(name)
        model = getattr(transformers, kind).from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ModelUnavailable(f"cannot load {name}: set {option} to another name or a folder. {error}") from error
    return processor, model.eval().requires_grad_(False)
