"""The one figure of a protocol's run. The leaderboard gives the same, from the same anchors."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sketchenv.evaluation.statistics import Scale, weighted_estimate
from sketchenv.runs.settings import RunSettings

STORED = Path(__file__).parent / "report" / "anchors.json"  # benchmarks/levels.py writes it


@functools.cache
def stored_anchors() -> dict[str, dict[str, list[float]]]:
    """The shortcut's and the expert's scores on the test split, by built-in id and level."""
    return json.loads(STORED.read_bytes())


def headline_of(settings: RunSettings, figures: Mapping[tuple[str, int], Mapping[str, float]]) -> dict[str, Any]:
    """The mean of the envs' scaled scores, from the `figures` of every (env, task) of a protocol's run."""
    samples, scales = [], []
    for env_id, tasks in settings.tasks.items():
        samples.append([figures[env_id, task]["score"] for task in tasks])
        scales.append(Scale(*stored_anchors()[env_id][str(settings.options_of(env_id)["level"])]))
    return weighted_estimate(samples, [1 / len(samples)] * len(samples), scales)


def headline_in_words(protocol: str, is_pilot: bool, headline: Mapping[str, Any]) -> str:
    """A `headline` as a sentence, with the name to cite."""
    figure = f"{headline['mean']:.3f}"
    if headline["low"] is not None:
        figure += " [{low:.3f}, {high:.3f}]".format_map(headline)
    if is_pilot:
        return f"Partial: {figure} on a pilot of {protocol}, not to be cited. Run it without --limit to finish."
    return f"Headline: {figure}, where a shortcut is 0 and the expert 1. Cite it as sketchenv {protocol}."
