"""Generated pictures of coloured blobs, and the finding of one colour's blobs from the pixels alone."""

import math
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.shapes import Drawing, Gradient
from sketchenv.core.tasks import Problem
from sketchenv.envs.pencil.labels import BACKGROUND, OUTSIDE, regions_of
from sketchenv.envs.pencil.sheet import polygon_spans

COLOURS = {
    "red": (225, 50, 50),
    "orange": (240, 140, 40),
    "yellow": (235, 215, 55),
    "green": (75, 185, 75),
    "blue": (65, 115, 230),
}
FRAME = 0.02  # of the side. It has the named colour, for agents that read no text
RIM, LEAST_RIM = 0.004, 1.6  # of the side, and in pixels
RIM_SHADE, DARKEST_FILL = 0.4, 0.85
CORNERS, TRIES = 48, 40
LEAST_VISIBLE = 0.6


class Scatter(NamedTuple):
    """The blobs of a level."""

    targets: tuple[int, int]  # the fewest and the most
    distractors: int
    radius: tuple[float, float]  # as shares of the side
    concavity: float = 0  # from 0, for ovals, to 1
    touching: float = 0  # the share that is laid under the edge of another

    def describe(self) -> str:
        """These blobs, in a few words."""
        if self.targets == (1, 1):
            return "One large oval"
        kind = "concave, touching and partly hidden blobs" if self.touching else "separate ovals"
        return f"{self.targets[0]} to {self.targets[1]} {kind}, among {self.distractors} of other colours"


class Blob(NamedTuple):
    """One of them."""

    centre: np.ndarray
    radius: float
    corners: np.ndarray
    colour: str


def generate(rng: Random, size: int, scatter: Scatter) -> Problem:
    """A random picture, with the visible pixels of each blob of one colour as its objects."""
    named = rng.choice(list(COLOURS))
    others = [colour for colour in COLOURS if colour != named]
    colours = [named] * (rng.randint(*scatter.targets) - 1) + rng.choices(others, k=scatter.distractors)
    rng.shuffle(colours)
    rim, frame = max(RIM * size, LEAST_RIM), round(FRAME * size)
    numbers, blobs = np.zeros((size, size), np.int16), list[Blob]()
    for colour in [named, *colours]:  # from the top down, so that a blob changes none before it
        for _ in range(TRIES):
            blob = _blob(rng, scatter, colour, blobs)
            if _lay_beneath(numbers, blob, len(blobs) + 1, rim, may_touch=scatter.touching > 0):
                blobs.append(blob)
                break

    image = _draw(rng, size, blobs, rim / size)
    is_target = np.array([False, *(blob.colour == named for blob in blobs)])
    labels = np.where(is_target, is_target.cumsum(), BACKGROUND).astype(np.int16)[numbers]
    for side in (np.s_[:frame], np.s_[-frame:], np.s_[:, :frame], np.s_[:, -frame:]):
        image[side], labels[side] = COLOURS[named], OUTSIDE
    return {
        "image": image,
        "regions": regions_of(labels),
        "instruction": f"Mark every {named} blob, with its dark rim, but not the frame.",
        "colour": named,
    }


def _blob(rng: Random, scatter: Scatter, colour: str, earlier: list[Blob]) -> Blob:
    radius, outline = rng.uniform(*scatter.radius), _outline(rng, scatter.concavity)
    reach = np.abs(outline).max() * radius + 1.5 * FRAME
    centre = np.array([rng.uniform(reach, 1 - reach), rng.uniform(reach, 1 - reach)])
    if earlier and rng.random() < scatter.touching:
        alike = [blob for blob in earlier if blob.colour == colour]
        other, angle = rng.choice(alike if alike and rng.random() < 0.6 else earlier), rng.uniform(0, math.tau)
        distance = rng.uniform(0.55, 0.85) * (radius + other.radius)
        centre = (other.centre + distance * np.array([math.cos(angle), math.sin(angle)])).clip(reach, 1 - reach)
    return Blob(centre, radius, (centre + radius * outline).round(5), colour)


def _outline(rng: Random, concavity: float) -> np.ndarray:
    """An oval of about unit radius, which is then given lobes or bent like a bean."""
    angles = np.linspace(0, math.tau, CORNERS, endpoint=False)
    amount, is_bent = concavity * rng.uniform(0.5, 1), rng.random() < 0.5
    radii = 1 + (0 if is_bent else 0.4 * amount) * np.cos(rng.randint(3, 5) * angles + rng.uniform(0, math.tau))
    stretch = rng.uniform(1, 1.25) + (0.7 * amount if is_bent else 0)
    along, across = stretch * radii * np.cos(angles), radii * np.sin(angles) / stretch
    if is_bent and amount:
        bend = 0.85 / amount  # the radius of its spine
        along, across = (bend + across) * np.sin(along / bend), (bend + across) * np.cos(along / bend) - bend
    turned = (along + 1j * (across - across.mean())) * np.exp(1j * rng.uniform(0, math.tau))
    return np.stack([turned.real, turned.imag], 1)


def _lay_beneath(numbers: np.ndarray, blob: Blob, number: int, rim: float, may_touch: bool) -> bool:
    """Give a blob the pixels that no other has, if enough of it would show, in one piece. Says whether it did."""
    from scipy import ndimage  # here, so that making an env does not pay for it

    spans, gap = polygon_spans(blob.corners.ravel(), len(numbers)), math.ceil(rim)
    top, left = max(spans[0, 0] - gap, 0), max(spans[:, 1].min() - gap, 0)
    around = numbers[top : spans[-1, 0] + 1 + gap, left : spans[:, 2].max() + gap]
    whole = np.zeros(around.shape, bool)
    for y, first, after in (spans - (top, left, left)).tolist():
        whole[y, first:after] = True
    visible = whole & (around == 0)
    if not may_touch and around[ndimage.binary_dilation(whole, iterations=gap)].any():
        return False
    if visible.sum() < LEAST_VISIBLE * whole.sum() or ndimage.label(visible)[1] != 1:
        return False
    if ndimage.label(ndimage.binary_erosion(whole, iterations=gap + 1) & visible)[1] != 1:  # what the rims leave
        return False
    around[visible] = number
    return True


def _draw(rng: Random, size: int, blobs: list[Blob], rim: float) -> np.ndarray:
    drawing, light, dark = Drawing(size, size), rng.uniform(225, 245), rng.uniform(185, 215)
    drawing.background(Gradient((light,) * 3, (dark,) * 3, (rng.random(), 0), (rng.random(), 1)))
    for blob in reversed(blobs):
        colour, corners = np.array(COLOURS[blob.colour]), blob.corners.tolist()
        drawing.polygon(corners, tuple(RIM_SHADE * colour))
        lit, shaded = (tuple(blob.centre + side * blob.radius) for side in (-1, 1))
        drawing.polygon(corners, Gradient(tuple(colour), tuple(DARKEST_FILL * colour), lit, shaded), grow=-rim)
    return drawing.pixels


def pixels_of_colour(image: np.ndarray, named: str) -> tuple[np.ndarray, np.ndarray]:
    """Where a picture has the `named` colour within its frame, and where that is a blob's fill and not its rim."""
    chromas = np.array(list(COLOURS.values()), np.float32)
    chromas -= chromas.mean(1, keepdims=True)
    lengths, index = np.linalg.norm(chromas, axis=1), list(COLOURS).index(named)
    likeness = image.astype(np.float32) @ (chromas / lengths[:, None]).T  # grey is like none of them
    strength = likeness[..., index] / lengths[index]
    is_named = np.zeros(image.shape[:2], bool)
    inner = (np.s_[(frame := round(FRAME * len(image))) : -frame],) * 2
    is_named[inner] = ((likeness.argmax(2) == index) & (strength > RIM_SHADE / 2))[inner]
    return is_named, is_named & (strength > 0.8 * DARKEST_FILL)


def find_named(image: np.ndarray, named: str) -> np.ndarray:
    """The labels of the blobs of one colour. Their dark rims tell those that touch apart."""
    from scipy import ndimage

    is_named, is_fill = pixels_of_colour(image, named)
    fills, _ = ndimage.label(is_fill)
    fills[(np.bincount(fills.ravel()) < (len(image) / 64) ** 2)[fills]] = 0
    distances, nearest = ndimage.distance_transform_edt(fills == 0, return_indices=True)
    is_near = distances <= 2 + max(RIM * len(image), LEAST_RIM)
    return np.where(is_named & is_near, fills[tuple(nearest)], BACKGROUND).astype(np.int16)
