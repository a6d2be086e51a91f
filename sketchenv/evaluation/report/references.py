"""The expert and the controls, on the tasks that the runs played. They give each env its scale."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sketchenv.evaluation.report.entries import Entry, Part, Played

LEAST_GAP = 0.1  # between shortcut and expert. Under it, scaling would blow up differences that mean nothing


class Scale(NamedTuple):
    """Takes the strongest shortcut's score to 0, and the expert's to 1."""

    bottom: float
    top: float
    shortcut: str  # which control that is

    @property
    def span(self) -> float:
        """How far the expert is ahead of the shortcut."""
        return self.top - self.bottom


class References:
    """The episodes of the expert and the controls, by task."""

    def __init__(self) -> None:
        self.played: dict[str, dict[str, Played]] = defaultdict(dict)  # by task, then by name
        self._entries: dict[str, Entry] = {}
        self._parts: dict[frozenset[str], dict[str, Part]] = {}

    def entry(self, name: str) -> Entry:
        """The one entry that stands for the reference of this `name`."""
        return self._entries.setdefault(name, Entry(name))

    def beside(self, part: Part) -> dict[str, Part]:
        """The references that played all of a `part`'s finished tasks, by name, each as a part of just those tasks."""
        if part.tasks not in self._parts:
            on_each = [self.played[task] for task in sorted(part.tasks)]
            names = [name for name in (on_each[0] if on_each else ()) if all(name in found for found in on_each)]
            self._parts[part.tasks] = {
                name: dataclasses.replace(part, episodes=[found[name] for found in on_each]) for name in names
            }
        return self._parts[part.tasks]

    def anchors(self, part: Part) -> Scale | None:
        """The scores of the best control and of the expert on a `part`'s tasks, or None if no control could play.

        Where the expert cannot, as on some public tasks, the top is 1.
        """
        means = {name: float(np.mean(list(each.scores.values()))) for name, each in self.beside(part).items()}
        top = means.pop("expert", 1.0)
        if "shortcut" in means:
            means.pop("random")  # it is weaker by design, and could only win by luck
        if not means:
            return None
        best = max(means, key=lambda name: (means[name], name == "shortcut"))
        return Scale(means[best], top, best)

    def scale(self, part: Part) -> Scale | None:
        """The `anchors` of a part, unless they are too close together to scale by."""
        anchors = self.anchors(part)
        return anchors if anchors and anchors.span >= LEAST_GAP else None

    def why_unscaled(self, part: Part) -> str:
        """Why a `part` has no scale, in words, or "" if it has one."""
        if self.scale(part) or not part.tasks:
            return ""
        if self.anchors(part):
            return f"on these tasks the expert is less than {LEAST_GAP} ahead of a shortcut"
        return "its judge is paid, or has changed, so no control was played"
