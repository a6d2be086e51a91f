"""What determines a dataset's bytes, and where its parts lie."""

from typing import Any, Literal

from pydantic import BaseModel, Field

FORMAT_VERSION = 1
SHARD = 100  # episodes in a folder, and in a file of samples


class DatasetSettings(BaseModel):
    """What a dataset's `dataset.json` holds."""

    format: Literal["sketchenv-dataset"] = "sketchenv-dataset"
    version: int = FORMAT_VERSION
    count: int = Field(ge=1)
    env_id: str | None = None  # None for EASEL-Data
    options: dict[str, Any] = {}
    chat: dict[str, Any] = {}
    dialect: Literal["trl", "llama-factory"] = "trl"
    effort: float = Field(1.0, gt=0, le=1000)
    seed: int = 0
    rationale_model: str | None = None
    rationale_share: float = Field(0.1, ge=0, le=1)


def folder_of(number: int) -> str:
    """The folder, within a dataset, of the episode with this `number`."""
    return f"episodes/{number // SHARD:05}/{number:07}"
