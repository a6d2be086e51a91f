"""A *protocol* is a suite that fixes its envs, levels, tasks and chat options, so that its name can be cited.

A released one never changes. To change anything, add a table under a new name, and point `mini` at it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

# With a row's own, these are all of `ChatOptions`, so that no change of a default reaches a protocol.
SHARED_CHAT = {
    "few_shot": 0,
    "show_score": False,
    "images": "separate",
    "sketches": "shown",
    "blind": False,
    "native_tools": False,
    "system_prompt": None,
    "instruction": "$instruction",
    "turn_prompt": None,
}


class Row(NamedTuple):
    """What a protocol plays of one env: the first `tasks` of a level's test split."""

    level: int
    tasks: int
    turns: int
    calls: int
    history: int
    zoom: bool = False
    upscale: int = 1
    explain_score: bool = False
    pad: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For `gym.make`."""
        return {"level": self.level} | ({"pad": self.pad} if self.pad else {})

    @property
    def chat(self) -> dict[str, Any]:
        """For `ChatWrapper`."""
        own = ("turns", "calls", "history", "zoom", "upscale", "explain_score")
        return {name: getattr(self, name) for name in own} | SHARED_CHAT


PROTOCOLS = {
    "mini-v1": {
        "Easel-Natural-v0": Row(level=3, tasks=20, turns=3, calls=32, history=0, upscale=4, explain_score=True),
        "Easel-AppleOutline-v0": Row(level=6, tasks=32, turns=3, calls=32, history=2, zoom=True),
        "Easel-Maze-v1": Row(level=6, tasks=14, turns=4, calls=32, history=3, zoom=True),
        "VisuoThink-Navigation-v0": Row(level=38, tasks=60, turns=2, calls=64, history=1, zoom=True),
        "Sketchpad-Vision-v1": Row(level=5, tasks=60, turns=2, calls=1, history=2, pad="tools"),
        "Pencil-Trace-v0": Row(level=5, tasks=16, turns=4, calls=32, history=2, zoom=True),
        "Pencil-Annotate-v0": Row(level=6, tasks=16, turns=2, calls=128, history=2, zoom=True),
    },
}
PRESENT_VERSIONS = {"mini": "mini-v1"}
PROTOCOL_NAMES = (*PRESENT_VERSIONS, *PROTOCOLS)


def protocol_of(target: str) -> str:
    """The versioned name of the protocol that a `target` names, or "" for any other target."""
    names = {PRESENT_VERSIONS.get(name.strip(), name.strip()) for name in target.split(",")}
    protocol = min(names & PROTOCOLS.keys(), default="")
    if protocol and len(names) > 1:
        raise ValueError(f"{protocol} is a fixed protocol, which cannot be joined to other envs: make a run of each")
    return protocol


def refuse_changes(target: str, changes: Mapping[str, Any]) -> None:
    """Raise if the `target` is a protocol, and any of the `changes` is given. Their keys name them to the user."""
    protocol, given = protocol_of(target), [name for name, value in changes.items() if value]
    if protocol and given:
        raise ValueError(
            f"{protocol} is a fixed protocol, which {given[0]} would change: leave that out, or name the envs yourself"
        )
