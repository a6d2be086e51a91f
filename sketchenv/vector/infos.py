"""Gymnasium's layout for a batch's `info`: an array for each key, and a `_key` mask of the envs that have it.

`only_for` and `final_infos` take arrays or tensors, and `| False` copies a mask of either.
"""

from typing import Any

import numpy as np

Infos = dict[str, Any]


def for_all(columns: dict[str, np.ndarray], count: int) -> Infos:
    """The infos in which each of `count` envs has every one of the `columns`."""
    everyone = np.full(count, True)
    dealt = {"task": columns["task"].copy(), "level": columns["level"].copy()}  # which a reset changes in place
    return columns | dealt | {f"_{key}": everyone.copy() for key in columns}


def only_for(columns: dict[str, Any], chosen: Any) -> Infos:
    """The infos in which only the envs of the mask `chosen` have the `columns`. The other envs' values are zero."""
    infos = {}
    for key, column in columns.items():
        infos[key], infos[f"_{key}"] = column * chosen, chosen | False
    return infos


def final_infos(observations: Any, infos: Infos, ended: Any) -> Infos:
    """What same-step resets keep of the episodes that have `ended`."""
    return {"final_obs": observations, "_final_obs": ended | False, "final_info": infos, "_final_info": ended | False}


def feedback_for(texts: list[str], chosen: np.ndarray) -> Infos:
    """The infos that give each `chosen` env its text. As in a single env, an empty text is no feedback."""
    mask = chosen & np.array([bool(text) for text in texts])
    if not mask.any():
        return {}
    return {"feedback": np.where(mask, np.array(texts, object), np.array(None)), "_feedback": mask}


def split_infos(merged: Infos, count: int) -> list[dict[str, Any]]:
    """A batch's `merged` infos, as one `info` for each of its `count` envs."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key in (key for key in merged if f"_{key}" in merged):
        values = split_infos(merged[key], count) if isinstance(merged[key], dict) else merged[key].tolist()
        for index in np.flatnonzero(merged[f"_{key}"]).tolist():
            infos[index][key] = values[index]
    return infos
