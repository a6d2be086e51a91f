"""What determines a dataset's bytes, and where its parts lie."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from sketchenv.util.options import Options

FORMAT_VERSION = 1
SHARD = 100  # episodes in a folder, and in a file of samples


class _Tasks(BaseModel):
    """What `dataset.json` begins with."""

    format: Literal["sketchenv-dataset"] = "sketchenv-dataset"
    version: int = FORMAT_VERSION
    count: int = Field(ge=1)
    env_id: str | None = None  # None for EASEL-Data
    options: dict[str, Any] = {}
    chat: dict[str, Any] = {}


class SampleOptions(Options):
    """How a dataset's episodes are played and written down."""

    dialect: Literal["trl", "llama-factory"] = "trl"
    """Content as blocks, or as strings."""
    effort: float = Field(default=1.0, gt=0, le=1000)
    """The expert's search time, as a factor."""
    seed: int = 0
    """For the tasks, the expert and the steps that are sampled."""
    rationale_model: str | None = None
    """A model, named as for --agent, that explains moves."""
    rationale_share: float = Field(default=0.1, ge=0, le=1)
    """The share of episodes that it explains."""


class DatasetSettings(SampleOptions, _Tasks, extra="ignore"):
    """What a dataset's `dataset.json` holds. Fine-tuning knows a dataset by that file's bytes, so the order matters."""


def folder_of(number: int) -> str:
    """The folder, within a dataset, of the episode with this `number`."""
    return f"episodes/{number // SHARD:05}/{number:07}"
