"""The expert and the controls, on the tasks that the runs played."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from sketchenv.evaluation.report.entries import Entry, Part, Played


def strongest_control(means: Mapping[str, float]) -> str | None:
    """The name of the control that scores most, from the references' mean scores, or None if there is no control."""
    passed_over = ("expert", "random") if "shortcut" in means else ("expert",)  # `random` could only win by luck
    controls = [name for name in means if name not in passed_over]
    return max(controls, key=lambda name: (means[name], name == "shortcut"), default=None)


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

    def shortcut(self, part: Part) -> str | None:
        """The name of the control that a `part` is tested against, or None if none played its tasks."""
        beside = self.beside(part)
        return strongest_control({name: float(np.mean(list(own.scores.values()))) for name, own in beside.items()})
