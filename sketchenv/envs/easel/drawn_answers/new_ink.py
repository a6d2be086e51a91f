"""What has been drawn on a page, and how much of the page has been lost, in a picture that is aligned with it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sketchenv.envs.easel.drawn_answers.colours import EDGE, expected_look
from sketchenv.envs.easel.drawn_answers.pixels import (
    blurred,
    contrast,
    inner_part,
    largest_near,
    length,
    parts_with,
    some_of,
)

NOISE = 24  # a smaller change of colour is not ink
MOST_SLIP = 0.2  # of the contrast at an edge, which may be a fraction of a pixel out of place
WIDEST_STRIP = 0.1  # of the page's side, that a margin may cover where the page was cropped
FADED = 0.12  # of an edge's contrast. Blur leaves more, so with less the change of colours has wiped it out
ALIKE = 50  # colours that are closer than this cannot be told apart
MOST_PENS = 6
SPECK = 6  # pixels


class Ink(NamedTuple):
    """What `find_ink` finds."""

    cover: np.ndarray  # of each pixel, from 0 to 1
    mask: np.ndarray
    is_hidden: np.ndarray  # where the page has the pen's colour, so that ink would not show
    lost: float  # the share of the page's edges that are neither in the picture nor under ink
    covered: float  # the share that are under ink
    cut_off: float  # the share that the picture does not show
    noise: float  # the median change of colour


class Pen(NamedTuple):
    """A colour that explains some of the changes to a page."""

    colour: np.ndarray
    opacity: float  # along the middle of its line, which is low for a hairline
    uses: int  # how many of the changes it explains
    is_foreign: bool  # whether most of those are to a colour that the page lacks


def find_ink(page: np.ndarray, seen: np.ndarray, is_shown: np.ndarray, may_be_paper: bool = False) -> Ink:
    """Compare a square `page` with what is `seen` of it, both uint8, where that `is_shown`.

    What has turned to the paper's colour was erased. If the pen `may_be_paper`, and nothing else was drawn, then a thin
    line of that colour is ink.
    """
    changes = _Changes(page, seen, is_shown)
    before, after = changes.before, changes.after
    is_faint = parts_with(changes.sizes > (NOISE + changes.leeway) / 2, changes.is_clear)
    near = np.nonzero(largest_near(is_faint))
    cover, is_hidden = np.zeros(is_faint.shape, np.float32), np.zeros(is_faint.shape, bool)
    for pen in _chosen(_pens(*changes.samples(may_be_paper))):
        cover[near] = np.maximum(cover[near], _cover(before[near], after[near], pen))
        is_hidden |= length(before - pen.colour) < ALIKE + changes.leeway
    mask = is_faint & (cover > 0.25) & (cover >= largest_near(cover, 2) / 2)
    mask = parts_with(mask, changes.is_clear & (cover > 0.6), SPECK / 2)

    is_edge, is_shown = changes.is_edge, changes.is_shown
    lost = _share(changes.lost_beside(mask), is_edge & is_shown)
    noise = float(np.median(changes.sizes[::4, ::4]))
    return Ink(cover, mask, is_hidden, lost, _share(mask, is_edge), _share(~is_shown, is_edge), noise)


class _Changes:
    """How what is seen differs from what the page would look like in the same picture."""

    def __init__(self, page: np.ndarray, seen: np.ndarray, is_shown: np.ndarray) -> None:
        expected = expected_look(page, seen, is_shown)
        self.before, self.after = blurred(expected, 0.5), blurred(seen, 0.5)
        self._contrast, self._page_contrast = contrast(expected), contrast(page)
        self._is_inner = inner_part(len(page))
        self.is_edge = (self._page_contrast > EDGE) & self._is_inner
        sizes = length(self.after - self.before)
        self.is_shown = is_shown & _clear_of_strips((sizes > NOISE) | ~is_shown)
        self.sizes = sizes * self.is_shown
        slips = (sizes / np.maximum(self._contrast, EDGE))[self.is_edge & self.is_shown]
        self.leeway = self._contrast * (min(3 * np.median(slips), MOST_SLIP) if len(slips) else 0)
        is_changed = self.sizes > NOISE + self.leeway
        self.is_clear = parts_with(is_changed, is_changed, SPECK)

    def samples(self, may_be_paper: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the middle of some marks: the colours before and after, and whether the page lacks the latter."""
        is_core = self.is_clear & self._is_inner & (self.sizes >= 0.9 * largest_near(self.sizes))
        at = some_of(is_core, 2000)
        before, after = self.before[at], self.after[at]
        is_erased = _is_blend(before, after, np.median(self.before[::8, ::8], axis=(0, 1)))
        is_thin = largest_near(~self.is_clear, len(is_core) // 50).all()
        if not (may_be_paper and is_thin and is_erased.sum() > 0.8 * len(is_erased)):
            before, after = before[~is_erased], after[~is_erased]
        palette = np.vstack([self.before[some_of(each, 2000)] for each in (self._is_inner, self.is_edge)])
        return before, after, KDTree(np.unique(palette // 4 * 4, axis=0)).query(after)[0] > 0.8 * ALIKE

    def lost_beside(self, ink: np.ndarray) -> np.ndarray:
        """Where the page has changed, other than by this `ink`."""
        is_wrong = self.is_clear & (self.sizes > NOISE + MOST_SLIP * self._contrast) & ~largest_near(ink)
        return largest_near(is_wrong) | (largest_near(self._contrast, 2) < FADED * self._page_contrast)


def _share(mask: np.ndarray, among: np.ndarray) -> float:
    return float(mask[among].mean()) if among.any() else 0.0


def _clear_of_strips(is_changed: np.ndarray) -> np.ndarray:
    """A mask of the page without the rows and columns at its sides that have changed from end to end."""
    clear, widest = [], round(WIDEST_STRIP * len(is_changed))
    for axis in (1, 0):
        is_strip = is_changed.mean(axis) > 0.85
        first, last = (min(side.argmin() + 2, widest) for side in (is_strip, is_strip[::-1]))
        clear.append(np.pad(np.ones(len(is_strip) - first - last, bool), (first, last)))
    return clear[0][:, None] & clear[1]


def _opacity(before: np.ndarray, after: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """That at which a `colour` comes closest to making each change."""
    towards = colour - before
    return ((after - before) * towards).sum(-1) / np.maximum(length(towards), 1) ** 2


def _is_blend(before: np.ndarray, after: np.ndarray, colour: np.ndarray, slack: float = 0.2) -> np.ndarray:
    """Whether some opacity of a `colour` makes each change, to within a share of its size."""
    blend = before + _opacity(before, after, colour).clip(0, 1)[..., None] * (colour - before)
    return length(after - blend) < 6 + slack * length(after - before)


def _cover(before: np.ndarray, after: np.ndarray, pen: Pen) -> np.ndarray:
    is_ink = _is_blend(before, after, pen.colour, slack=0.55)  # JPEG washes out the colour of a thin line
    return (_opacity(before, after, pen.colour) / pen.opacity).clip(0, 1) * is_ink


def _pens(before: np.ndarray, after: np.ndarray, is_foreign: np.ndarray) -> list[Pen]:
    """The pens that explain these changes, each of them the most of what the earlier ones leave."""
    pens: list[Pen] = []
    while len(after) >= SPECK / 2 and len(pens) < MOST_PENS:
        some = slice(None, None, len(after) // 24 + 1)
        step = after[some] - before[some]
        room = np.where(step > 0, 255 - after[some], after[some]) + 8
        further = (room / np.maximum(np.abs(step), 1)).min(1, keepdims=True)
        colours = np.vstack([after[some], after[some] + further * step])  # a hairline is paler than its pen
        counts = _is_blend(before, after, colours[:, None]).sum(1)
        colour = colours[(counts >= 0.93 * counts.max()).argmax()]
        is_explained = _is_blend(before, after, colour, slack=0.45)
        opacity = np.percentile(_opacity(before, after, colour)[is_explained], 60)
        pens.append(Pen(colour, max(opacity, 0.05), is_explained.sum(), is_foreign[is_explained].mean() > 0.5))
        before, after, is_foreign = before[~is_explained], after[~is_explained], is_foreign[~is_explained]
    return pens


def _chosen(pens: list[Pen]) -> list[Pen]:
    """Changes in the page's own colours are parts of it that have moved, unless there is little else."""
    most = max((pen.uses for pen in pens), default=0)
    common = [pen for pen in pens if pen.uses > most / 8]
    return [pen for pen in common if pen.is_foreign] or common[:1]
