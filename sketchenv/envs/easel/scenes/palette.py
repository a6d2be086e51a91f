"""Colours that go together."""

import colorsys
from random import Random

from sketchenv.canvas.shapes import Colour, Gradient

WHITE, INK = (250, 250, 246), (32, 28, 40)
MIN_CONTRAST = 48


def hsv(hue: float, saturation: float, value: float) -> Colour:
    """The colour of this `hue`, `saturation` and `value`, each from 0 to 1. The hue wraps around."""
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return 255 * red, 255 * green, 255 * blue


def luma(colour: Colour) -> float:
    """A colour's brightness, from 0 to 255."""
    return 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]


def mix(first: Colour, second: Colour, share: float) -> Colour:
    """The colour that lies a `share` of the way from `first` to `second`."""
    red, green, blue = (a + (b - a) * share for a, b in zip(first, second, strict=True))
    return red, green, blue


def darker(colour: Colour, share: float = 0.35) -> Colour:
    """A `colour`, mixed with this `share` of near black."""
    return mix(colour, (10, 5, 25), share)


def lighter(colour: Colour, share: float = 0.45) -> Colour:
    """A `colour`, mixed with this `share` of near white."""
    return mix(colour, (255, 255, 250), share)


def downwards(top: Colour, bottom: Colour, start: float = 0, end: float = 1) -> Gradient:
    """The gradient from `top`, at the height `start`, to `bottom`, at the height `end`."""
    return Gradient(top, bottom, (0, start), (0, end))


class Palette:
    """A background colour, light or dark, and a stream of colours that stand out on it and from each other."""

    def __init__(self, rng: Random) -> None:
        self._rng, self._hue, self.is_dark = rng, rng.random(), rng.random() < 0.35
        if self.is_dark:
            self.background = hsv(self._hue, rng.uniform(0.35, 0.8), rng.uniform(0.16, 0.42))
        else:
            self.background = hsv(self._hue, rng.uniform(0.1, 0.45), rng.uniform(0.82, 0.99))

    def next(self) -> Colour:
        """The stream's next colour."""
        self._hue += self._rng.uniform(0.3, 0.46)
        value = self._rng.uniform(0.8, 1) if self.is_dark else self._rng.uniform(0.65, 0.95)
        colour = hsv(self._hue, self._rng.uniform(0.5, 0.9), value)
        # The score finds edges by brightness alone, so a different hue is not enough.
        while (luma(colour) - luma(self.background)) * (1 if self.is_dark else -1) < MIN_CONTRAST:
            colour = lighter(colour, 0.1) if self.is_dark else darker(colour, 0.06)
        return colour

    def backdrop(self) -> Gradient:
        """The background, with a gentle gradient."""
        return downwards(lighter(self.background, 0.15), darker(self.background, 0.12))
