"""Define a reward, and audit it before spending any training on it."""

import numpy as np

from sketchenv.evaluation.audit import audit_reward, misranked


def mean_colour_match(observation, terms):
    """How good the canvas is. A step is paid the change in this."""
    gap = observation["canvas"].mean((0, 1)) - observation["reference"].mean((0, 1))
    return -np.abs(gap).mean() / 255


rows = audit_reward("Easel-Programmatic-v0", {"reward": mean_colour_match}, tasks=2)
for row in rows:
    print(f"{row.name:20} score {row.score:.3f}  return {row.returned:+.3f}")
for better, worse in misranked(rows):
    print(f"{worse.name} earns as much as {better.name}, but scores less")
