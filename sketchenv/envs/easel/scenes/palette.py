"""Colours that go together."""

import colorsys
from random import Random

from sketchenv.canvas.shapes import Colour, Gradient

WHITE, INK = (250, 250, 246), (32, 28, 40)
MIN_CONTRAST = 48


def hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return 255 * red, 255 * green, 255 * blue


def luma(colour: Colour) -> float:
    return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]


def mix(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (a + (b - a) * share for a, b in zip(first, second, strict=True))
    return red, green, blue


def darker(colour: Colour, share: float = 0.35) -> Colour:
    return mix(colour, (10, 5, 25), share)


def lighter(colour: Colour, share: float = 0.45) -> Colour:
    return mix(colour, (255, 255, 250), share)


def downwards(top: Colour, bottom: Colour, start: float = 0, end: float = 1) -> Gradient:
    return Gradient(top, bottom, (0, start), (0, end))


class Palette:
    """A ground, pale or deep, and a stream of colours that stand out on it and from each other."""

    def __init__(self, rng: Random) -> None:
        self._rng, self._hue, self.is_dark = rng, rng.random(), rng.random() < 0.35
        if self.is_dark:
            self.ground = hsv(self._hue, rng.uniform(0.35, 0.8), rng.uniform(0.16, 0.42))
        else:
            self.ground = hsv(self._hue, rng.uniform(0.1, 0.45), rng.uniform(0.82, 0.99))

    def next(self) -> Colour:
        self._hue += self._rng.uniform(0.3, 0.46)
        value = self._rng.uniform(0.8, 1) if self.is_dark else self._rng.uniform(0.65, 0.95)
        colour = hsv(self._hue, self._rng.uniform(0.5, 0.9), value)
        # The score finds edges by brightness alone, so a different hue is not enough.
        while (luma(colour) - luma(self.ground)) * (1 if self.is_dark else -1) < MIN_CONTRAST:
            colour = lighter(colour, 0.1) if self.is_dark else darker(colour, 0.06)
        return colour

    def backdrop(self) -> Gradient:
        return downwards(lighter(self.ground, 0.15), darker(self.ground, 0.12))
