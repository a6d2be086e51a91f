"""The hyperparameters of fine-tuning, and their presets. docs/finetuning.md explains each."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from sketchenv.util.checks import check_choice

FROM_SCRATCH = "scratch"  # in place of a model's name


class Recipe(BaseModel, extra="forbid"):
    """What both algorithms take. The defaults are those of EASEL's supervised training."""

    model: str = "Qwen/Qwen3.5-9B"
    rank: int = Field(default=64, ge=0)  # of LoRA; 0 trains every weight instead
    alpha: int = 128
    batch: int = Field(default=64, ge=1)  # samples or episodes in an update, over all devices
    device_batch: int = Field(default=2, ge=1)
    max_tokens: int = Field(default=8192, ge=1)  # of a whole conversation
    weight_decay: float = 0.1
    train_vision: bool = True  # under LoRA, the tower's last blocks and the merger then train in full
    full_vision_blocks: int = 4
    processor: dict[str, Any] = {}
    seed: int = 0


class SupervisedRecipe(Recipe):
    """The hyperparameters of learning from a dataset. Pairs have a value for each of its two stages."""

    learning_rates: tuple[float, float] = (1e-4, 5e-5)
    steps: tuple[int, int] = (-1, -1)  # -1 for one epoch
    replay: float = 0.15  # the share of the second stage's samples that come from the dataset's first part


class GRPORecipe(Recipe):
    """The hyperparameters of GRPO."""

    learning_rate: float = 1e-5
    adam_epsilon: float = Field(default=1e-8, gt=0)
    loss: Literal["dapo", "grpo"] = "dapo"  # each token weighs the same, or each episode
    steps: int = Field(default=500, ge=1)
    group: int = Field(default=8, ge=2)  # episodes of one task, which are compared with each other
    reply_tokens: int = Field(default=512, ge=1)
    temperature: float = Field(default=1.0, gt=0)
    kl: float = Field(default=0.0, ge=0)  # the weight of the divergence from the model at the start
    weight_decay: float = 0.0


_TILE = {"longest_edge": 256}
_SMOLVLM: dict[str, Any] = {
    "model": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "rank": 16,
    "alpha": 32,
    "device_batch": 1,
    "train_vision": False,
    # One 256 px tile a picture, in place of 17 of 512 px. Ours have only 128 px to show.
    "processor": {"do_image_splitting": False, "size": _TILE, "max_image_size": _TILE, "image_seq_len": 16},
}
_TINY: dict[str, Any] = {"model": FROM_SCRATCH, "rank": 0}

SUPERVISED_PRESETS = {
    "paper": SupervisedRecipe(),
    "cpu": SupervisedRecipe(**_SMOLVLM, learning_rates=(1e-3, 5e-4), steps=(45, 15), batch=1),
    "tiny": SupervisedRecipe(**_TINY, learning_rates=(2e-3, 1e-3), steps=(800, 200), batch=32, device_batch=32),
}
GRPO_PRESETS = {
    "paper": GRPORecipe(max_tokens=16384),
    "cpu": GRPORecipe(**_SMOLVLM, learning_rate=1e-4, steps=3, batch=4, group=4, reply_tokens=96),
    "tiny": GRPORecipe(
        **_TINY,
        train_vision=False,  # the rewards' noise would undo what the demonstrations taught it to see
        learning_rate=4e-4,
        adam_epsilon=1e-4,  # or the faint gradients of tokens that are never sampled would move them at full speed
        loss="grpo",
        steps=200,
        device_batch=16,
        reply_tokens=16,
    ),
}

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


def chosen_recipe(presets: dict[str, AnyRecipe], preset: str, changes: dict[str, Any]) -> AnyRecipe:
    """A preset with the user's changes, checked."""
    check_choice("preset", preset, tuple(presets))
    return type(presets[preset])(**{**presets[preset].model_dump(), **changes})
