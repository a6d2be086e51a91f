"""Multiple-choice questions about pictures, with vision tools."""

import dataclasses
import itertools
import re
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.chat.answers.readers import AnswerReader, Letter
from sketchenv.core import Outcome
from sketchenv.core.tasks import Problem, pictures_of
from sketchenv.envs.sketchpad.dialogue import ANSWER, SYSTEM_PROMPT, SketchpadDialogue, python_with
from sketchenv.envs.sketchpad.generators import mosaics
from sketchenv.envs.sketchpad.pad import Pad
from sketchenv.envs.sketchpad.question import GUEST, QuestionEnv, QuestionOptions
from sketchenv.envs.sketchpad.question_files import field
from sketchenv.envs.sketchpad.vision_models import VisionModels
from sketchenv.envs.zoom import BOX, ZOOM
from sketchenv.tools import Argument, InvalidCall, Tool
from sketchenv.vector.making import batch_of

TOOLS = """
The pictures are defined as PIL images named image_1, image_2 and so on. These tools are defined too. A box is
[x, y, width, height] as shares of the image, from 0 to 1.
- detection(image, names) returns the image with numbered boxes, and the boxes.
- sliding_window_detection(image, names) looks for small things in 16 windows. It returns the windows that hold any,
  and for each its boxes.
- segment_and_mark(image) returns the image with numbered masks, and their boxes.
- depth(image) returns a depth map, in which warmer and brighter is nearer.
- zoom_in_image_by_bbox(image, box, padding=0.05) returns that part, enlarged.
- overlay_images(background, overlay, alpha=0.3, box=[0, 0, 1, 1]) returns the one blended onto the other."""
ZOOM_IN_AN_IMAGE = dataclasses.replace(
    ZOOM,
    description="Show a part of a picture, enlarged.",
    arguments=(Argument.integer("image", "its number: 1 for image_1", 1, 16), BOX),
)


def _nearest_to_the_mean_colour(given: Problem) -> str:
    """Of the first picture. A choice may name a colour or another picture."""
    means = {name: picture[::4, ::4].mean((0, 1)) for name, picture in pictures_of(given).items()}
    colours = [means.get(option, mosaics.COLOURS.get(option, (0, 0, 0))) for option in given["options"]]
    return VisionEnv.answers[np.linalg.norm(colours - means["image_1"], axis=1).argmin()]


class VisionOptions(QuestionOptions):
    """What `gym.make` takes for the vision questions."""

    detector: Path | str = "IDEA-Research/grounding-dino-tiny"
    """The zero-shot model behind the tool `detection`: a Hugging Face name or a folder."""
    segmenter: Path | str = "facebook/sam-vit-base"
    """The model behind `segment_and_mark`."""
    depth_model: Path | str = "depth-anything/Depth-Anything-V2-Small-hf"
    """The model behind `depth`."""
    detection_threshold: float = Field(default=0.3, ge=0, le=1)
    """The least confidence of a box that `detection` returns, from 0 to 1."""


class VisionEnv(QuestionEnv):
    """Answer a multiple-choice question about small badges on a mosaic of photographs: (A) is action 0, and so on.

    A generated question has six choices. The last two actions are for your own `tasks`, which may have up to eight.
    """

    Options = VisionOptions
    answers = tuple("ABCDEFGH")
    drawing_tools = (ZOOM_IN_AN_IMAGE,)
    rules: ClassVar = {"the choice nearest to the mean colour": _nearest_to_the_mean_colour}
    small_levels: ClassVar = {}  # the splits share no photograph
    tools = (python_with(TOOLS), ANSWER)
    dialogue = SketchpadDialogue(f"{SYSTEM_PROMPT}\n{TOOLS}")
    helpers = GUEST / "vision_helpers.py"
    task_file = "request.json"

    @override
    def _tool_handler(self, options: VisionOptions) -> tuple[VisionModels, dict[str, Any]]:
        names = str(options.detector), str(options.segmenter), str(options.depth_model)
        models = VisionModels(*names, options.detection_threshold)
        return models, dataclasses.asdict(models)

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        question, options, answer, mosaic = mosaics.deal(rng, mosaics.LEVELS[level], split, share)
        listing = "\n".join(f"({letter}) {option}" for letter, option in zip(cls.answers, options, strict=False))
        return {
            "question": f"{question}\n{listing}",
            "options": options,
            "mosaic": mosaic.model_dump(mode="json"),
            "generated": True,
            "label": cls.answers[answer],
        }

    @override
    def describe_level(self, level: int) -> str:
        mosaic = mosaics.LEVELS[level]
        badges = "One badge" if mosaic.badges == 1 else f"{mosaic.badges} badges"
        return f"{badges} of {mosaic.badge_side} px, on a mosaic {mosaic.columns * mosaics.TILE:,} px wide"

    @override
    def _shown_part(self, problem: Problem) -> Problem:
        given = super()._shown_part(problem)
        if "mosaic" in given:
            given["image_1"] = mosaics.Mosaic(**given.pop("mosaic")).draw()
        return given

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        return given["image_1"]

    @override
    def _use_pad(self, tool: Tool, values: dict[str, Any]) -> Pad:
        if "image" not in values:
            return super()._use_pad(tool, values)
        if f"image_{values['image']}" not in self.given():
            raise InvalidCall(f"There is no image_{values['image']}.")
        is_in_view = values["image"] == self.state.image_in_view  # then it keeps its marks
        self.state.image_in_view = values["image"]
        pad = self.state.pad if is_in_view else Pad(self.given()[f"image_{values['image']}"])
        return pad.zoomed(values["box"])

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        # The paths are relative to their authors' working folder. Only the name counts, so none can lead elsewhere.
        names = [re.split(r"[/\\]", str(path))[-1] for path in field(fields, "images", list)]
        if not 0 < len(names) <= 16 or not all((folder / name).is_file() for name in names):
            raise ValueError(f"images must name 1 to 16 pictures in the task's own folder, not {names!r:.200}")
        numbers = itertools.count(1)
        question = re.sub(r"<img\b[^<>]*>", lambda _: f"[image_{next(numbers)}]", field(fields, "query", str)).strip()
        listed = fields.get("options")
        if isinstance(listed, list) and not _options(question):
            question += "".join(f"\n({letter}) {text}" for letter, text in zip(cls.answers, listed, strict=False))
        options = _options(question)
        if not 2 <= len(options) <= len(cls.answers):
            raise ValueError(f"query must list 2 to {len(cls.answers)} choices, as (A) ... (B) ...")
        answer = field(fields, "answer", str).strip()
        letters = dict(zip(map(str.lower, options), cls.answers, strict=False))
        label = answer.strip("()").upper() if len(answer.strip("()")) == 1 else letters.get(answer.lower())
        if label not in cls.answers[: len(options)]:
            raise ValueError(f"answer must be the letter of a choice, not {answer!r:.40}")
        pictures = {f"image_{number}": folder / name for number, name in enumerate(names, 1)}
        return {"question": question, "options": options, "label": label, **pictures}

    @override
    def question(self, has_code: bool) -> str:
        return self.problem["question"]

    @override
    def _apply(self, action: int) -> Outcome:
        if action >= len(self.problem["options"]):
            return Outcome(f"There is no choice ({self.answers[action]}).", invalid=True)
        return super()._apply(action)

    @override
    def _solve(self) -> list[str]:
        right = mosaics.solve(self.problem["question"], self.given()["image_1"])
        return [
            letter for letter, option in zip(self.answers, self.problem["options"], strict=False) if option == right
        ]

    @override
    def _reader(self) -> AnswerReader:
        return Letter(self.problem["options"])


def _options(question: str) -> list[str]:
    """The texts after the last run of (A), (B) and so on."""
    _, *marked = re.split(r"\(([A-Za-z])\)", question)
    options: list[str] = []
    for letter, text in zip(marked[::2], marked[1::2], strict=True):
        if letter.upper() == "A":
            options = []
        if ord(letter.upper()) - ord("A") == len(options):
            options.append(text.strip().split("\n")[0])
    return options


vision_batch = batch_of(VisionEnv)
