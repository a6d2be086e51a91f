"""What TensorBoard shows of a run: its curve, and the means of its losses and episodes over stretches of steps."""

from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from sketchenv.training.curves import Curve, next_point
from sketchenv.training.means import Means

LEAST_STRETCH = 1024  # in steps
STRETCHES = 64  # each time that the steps double, in a long run
ROUNDS_ON_GPU = 16  # in a stretch at least, since its end waits for the device


class Log:
    """A run's TensorBoard log, in `folder`, which goes on from its `curve` and from a `state` of its own.

    It is written anew from those. So it holds what the checkpoint does, and nothing that a kill took back.
    """

    def __init__(self, folder: Path, curve: Curve, state: dict[str, Any], means: Means) -> None:
        self._means, self._rounds, self._began_at = means, 0, state.get("began_at", 0)
        self._least_rounds = ROUNDS_ON_GPU if means.device.type == "cuda" else 1
        self._points: dict[str, list[list[float]]] = {}  # by name, each stretch's last step and its mean
        means.sums = state.get("sums", {})
        for stale in folder.glob("events.out.tfevents.*.sketchenv"):
            stale.unlink()
        self._writer = SummaryWriter(folder, filename_suffix=".sketchenv")
        for point in curve:
            self.add_point(point)
        for name, points in state.get("points", {}).items():
            for steps, mean in points.tolist():
                self._add_mean(name, int(steps), mean)

    def add_point(self, point: dict[str, float]) -> None:
        """Add one `point` of the curve."""
        for name in point.keys() & {"score", "level"}:
            self._writer.add_scalar(f"train/{name}", point[name], point["steps"])

    def count_round(self, steps: int) -> None:
        """Call this after each round, with the run's `steps` so far."""
        self._rounds += 1
        if self._rounds >= self._least_rounds and steps >= next_point(self._began_at, LEAST_STRETCH, STRETCHES):
            self.end_stretch(steps)

    def end_stretch(self, steps: int) -> None:
        """Log the means since the last call, at these `steps`."""
        for name, mean in self._means.take().items():
            self._add_mean(name, steps, mean)
        self._rounds, self._began_at = 0, steps

    def _add_mean(self, name: str, steps: int, mean: float) -> None:
        self._points.setdefault(name, []).append([steps, mean])
        self._writer.add_scalar(name, mean, steps)

    def state(self) -> dict[str, Any]:
        """For the checkpoint, with the sums of the present stretch. The log's file is brought up to date too."""
        self._writer.flush()
        points = {name: torch.tensor(each, dtype=torch.float64) for name, each in self._points.items()}
        return {"points": points, "sums": self._means.gather(), "began_at": self._began_at}

    def close(self) -> None:
        """Write what is left, and close the file."""
        self._writer.close()
