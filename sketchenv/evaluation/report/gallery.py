"""The list of episodes that the page sorts, filters and opens."""

from collections.abc import Sequence
from typing import Any

from sketchenv.evaluation.report.blobs import Blobs
from sketchenv.evaluation.report.entries import TEACHER_TAG, Entry, Played, References

FIRST_TILES = 24  # of each agent, as in gallery.js
NEAR_ENOUGH = 0.05  # to an expert that is not perfect itself


def gallery_index(entries: Sequence[Entry], references: References) -> dict[str, Any]:
    """The page's lists of "agents" and "episodes".

    An agent's `name` is what the address holds. Only an episode that has a record is listed.
    """
    agents, episodes = [], []
    for number, entry in enumerate(entries):
        agents.append({"name": entry.name, "label": entry.label, "isReference": False})
        for part in entry.parts:
            for played in (played for played in part.episodes if played.tile):
                is_wrong = _is_wrong(played, references.played[played.task].get("expert"))
                episodes.append({"agent": number, "isWrong": is_wrong, "setting": part.setting, **_tile(played)})
    numbers: dict[str, int] = {}
    for on_task in references.played.values():
        for name, played in on_task.items():
            if played.tile:
                number = numbers.setdefault(name, len(entries) + len(numbers))
                episodes.append({"agent": number, **_tile(played)})
    parts = [part for entry in entries for part in entry.parts]
    labels = {name: references.entry(name, parts).label for name in numbers}
    if not all(part.has_teacher for part in parts):  # one label serves every env
        labels = {name: label.replace(TEACHER_TAG, "teacher on own tasks") for name, label in labels.items()}
    agents += [{"name": f"/{name}", "label": label, "isReference": True} for name, label in labels.items()]
    return {"agents": agents, "episodes": episodes}


def first_view(entries: Sequence[Entry], blobs: Blobs) -> list[str]:
    """The blobs that the page shows when it opens: an episode, and each agent's first tiles."""
    tiles = [[played.tile for part in entry.parts for played in part.episodes if played.tile] for entry in entries]
    shown = [tile for own in tiles for tile in own[:FIRST_TILES]]
    thumbnails = [name for tile in shown for kind, name in tile.items() if kind != "replay"]
    return [*blobs.with_references(shown[0]["replay"]), *thumbnails] if shown else []


def _is_wrong(played: Played, expert: Played | None) -> bool:
    if not played.result.figures:
        return False
    top = expert.result.figures["score"] if expert else 1
    return played.result.figures["score"] < (top if top == 1 else top - NEAR_ENOUGH)


def _tile(played: Played) -> dict[str, Any]:
    result, figures = played.result, played.result.figures
    return {
        **played.tile,
        "env": result.key.env_id,
        "number": result.key.task,
        "repeat": result.key.repeat,
        "level": result.level,
        "task": played.task,
        "ending": result.ending,
        "error": result.error,
        "score": figures.get("score"),
        "regret": round(figures.get("regret", 0), 5),
        "refusals": round(figures.get("invalid", 0) * result.costs["steps"]),
        "usedSolver": bool(figures.get("solver_calls")),
    }
