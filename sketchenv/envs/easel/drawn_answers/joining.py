"""Joins the branches of a skeleton into lines, straight on through crossings and across gaps.

Branch `n` has the *ends* `2 * n` and `2 * n + 1`, so `end ^ 1` is the other end of the same branch.
"""

import collections
import itertools

import numpy as np
from scipy.spatial import KDTree

from sketchenv.envs.easel.drawn_answers.pixels import length, values_at
from sketchenv.envs.easel.drawn_answers.skeleton import Pixel

STRAIGHT_ON = 1.1  # radians: the most that a line may bend, in all, as it goes through a crossing
ACROSS_GAP = 2.4  # the same for a gap
LONGEST_CROSSING = 7  # in half widths of the line. Two that cross at 35 degrees run together for this long
LONGEST_GAP = 0.1  # of the page's side


def join_branches(
    branches: list[list[Pixel]], depths: np.ndarray, bareness: np.ndarray, gap: float
) -> list[np.ndarray]:
    """Lines of (x, y) points, which hold all `branches`. A closed one ends with its first point.

    `depths` is how far each pixel lies inside the ink. Loose ends that face each other are joined if the `bareness` of
    the pixels between them sums to at most `gap`. That is 0 where there may be ink, and 1 or more where there is none.
    """
    ends = _Ends(branches, depths)
    ends.pair_at_crossings()
    ends.pair_at_junctions()
    ends.pair_across_gaps(depths, bareness, gap)
    return ends.lines()


class _Ends:
    """The ends of some branches, and which of them lead into each other."""

    def __init__(self, branches: list[list[Pixel]], depths: np.ndarray) -> None:
        self.runs = [np.add(run, 0.5) for branch in branches for run in (branch, branch[::-1])]  # from each end
        self.places = [run[0] for branch in branches for run in (branch, branch[::-1])]
        self.depths = [float(depths[place[::-1]]) for place in self.places]
        self.meeting: dict[Pixel, list[int]] = collections.defaultdict(list)
        for end, place in enumerate(self.places):
            self.meeting[place].append(end)
        self.partners: dict[int, int] = {}
        self.skipped: dict[int, int] = {}  # how many of an end's points its line leaves out
        self.dropped: set[int] = set()

    def pair_at_crossings(self) -> None:
        """Where lines cross, the skeleton has two forks with a short branch between them, which both lines share."""
        for link in sorted(range(0, len(self.runs), 2), key=lambda end: len(self.runs[end])):
            here, there = ([e for e in self.meeting[self.places[end]] if e != end] for end in (link, link ^ 1))
            is_short = len(self.runs[link]) <= LONGEST_CROSSING * self.depths[link]
            if not (is_short and len(here) == len(there) == 2 and self.places[link] != self.places[link ^ 1]):
                continue
            if any(end in self.partners or end in self.dropped for end in (*here, *there, link, link ^ 1)):
                continue
            ways = [list(zip(here, others, strict=True)) for others in (there, there[::-1])]
            bend, pairs = min((max(self._bend(*pair) for pair in way), way) for way in ways)
            if bend < STRAIGHT_ON:
                self.dropped |= {link, link ^ 1}
                for first, second in pairs:
                    self._pair(first, second, is_straight=True)

    def pair_at_junctions(self) -> None:
        """The straightest way through each junction first. Of three ends, one is left over."""
        for ends in self.meeting.values():
            free = [end for end in ends if end not in self.dropped and len(self.runs[end]) > 1]
            for bend, first, second in sorted((self._bend(*pair), *pair) for pair in itertools.combinations(free, 2)):
                self._pair(first, second, is_straight=len(ends) > 2 and bend < STRAIGHT_ON / 2)

    def pair_across_gaps(self, depths: np.ndarray, bareness: np.ndarray, gap: float) -> None:
        """The nearest first."""
        loose = [end for end, place in enumerate(self.places) if set(self.meeting[place]) == {end}]
        if len(loose) < 2:
            return
        tips = np.array([self.runs[end][0] for end in loose])
        distances, nearest = KDTree(tips).query(tips, 5, distance_upper_bound=LONGEST_GAP * len(bareness))
        near = [(distances[at], at[0], nearest[at]) for at in zip(*np.nonzero(np.isfinite(distances)), strict=True)]
        for distance, one, other in sorted(near):
            first, second = loose[one], loose[other]
            if first == second or (first == second ^ 1 and len(self.runs[first]) < 3 * distance):
                continue
            between = np.linspace(tips[one], tips[other], int(distance) + 2)
            is_close = distance < gap / 2 + self.depths[first] + self.depths[second]
            is_joined = (values_at(depths, between) > 0.5).sum() > 2 * (self.depths[first] + self.depths[second] + 1)
            if (
                not is_joined
                and values_at(bareness, between).sum() <= gap
                and (is_close or self._bend(first, second) < ACROSS_GAP)
            ):
                self._pair(first, second, is_straight=False)

    def lines(self) -> list[np.ndarray]:
        """Each run of paired branches."""
        lines, done = [], set(self.dropped)
        for first in sorted(range(len(self.runs)), key=self.partners.__contains__):  # loops last
            pieces, end = [], first
            while end not in done:
                done |= {end, end ^ 1}
                run = self.runs[end]
                pieces.append(run[self.skipped.get(end, 0) : len(run) - self.skipped.get(end ^ 1, 0)])
                end = self.partners.get(end ^ 1, end ^ 1)
            if pieces:
                lines.append(np.vstack([*pieces, pieces[0][:1]] if first in self.partners else pieces))
        return lines

    def _pair(self, first: int, second: int, is_straight: bool) -> None:
        if first in self.partners or second in self.partners:
            return
        self.partners |= {first: second, second: first}
        if is_straight:  # the skeleton swerves towards the other branches
            self.skipped |= {end: self._clear_of_junction(end) for end in (first, second)}

    def _clear_of_junction(self, end: int) -> int:
        return min(round(self.depths[end]), (len(self.runs[end]) - 1) // 2)

    def _bend(self, first: int, second: int) -> float:
        """How far a line turns, in radians, if it comes in by one end and leaves by another."""
        points = []
        for end in (first, second):
            run, clear = self.runs[end], self._clear_of_junction(end)
            points.append([run[min(clear + round(1.5 * self.depths[end]) + 3, len(run) - 1)], run[clear]])
        steps = np.diff([*points[0], *points[1][::-1]], axis=0)
        steps = steps[length(steps) > 0]
        headings = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
        return float(np.abs(np.diff(headings)).sum())
