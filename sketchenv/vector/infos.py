"""Gymnasium's layout for a batch's `info`: an array for each key, and a `_key` mask of the envs that have it."""

from typing import Any

import numpy as np

Infos = dict[str, Any]


def for_all(columns: dict[str, np.ndarray], count: int) -> Infos:
    everyone = np.full(count, True)
    return columns | {f"_{key}": everyone.copy() for key in columns}


def only_for(columns: dict[str, np.ndarray], chosen: np.ndarray) -> Infos:
    """The other envs' values are zero."""
    infos = {}
    for key, column in columns.items():
        infos[key], infos[f"_{key}"] = np.where(chosen, column, False), chosen.copy()
    return infos


def feedback_for(texts: list[str], chosen: np.ndarray) -> Infos:
    """As in a single env, there is feedback only where there is something to say."""
    mask = chosen & np.array([bool(text) for text in texts])
    return (
        {"feedback": np.where(mask, np.array(texts, object), np.array(None)), "_feedback": mask} if mask.any() else {}
    )


def split_infos(merged: Infos, count: int) -> list[dict[str, Any]]:
    """An `info` for each env."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key in (key for key in merged if f"_{key}" in merged):
        values = split_infos(merged[key], count) if isinstance(merged[key], dict) else merged[key].tolist()
        for index in np.flatnonzero(merged[f"_{key}"]).tolist():
            infos[index][key] = values[index]
    return infos
