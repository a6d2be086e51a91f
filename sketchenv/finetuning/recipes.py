"""The hyperparameters of fine-tuning, and their presets. docs/finetuning.md explains each."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field

from sketchenv.models.tuning import tuning_of
from sketchenv.util.options import Options, check_choice

FROM_SCRATCH = "scratch"  # in place of a model's name


class Recipe(Options):
    """What both algorithms take. The defaults are those of EASEL's supervised training."""

    option_noun = "hyperparameter"

    model: str = "Qwen/Qwen3.5-9B"
    """A Hugging Face name, a folder, or "scratch" for a tiny model with random weights."""
    rank: int = Field(default=64, ge=0)
    """The rank of the LoRA adapters. At 0 there are none, and every weight trains."""
    alpha: int = 128
    """LoRA's scale: an adapter's output is multiplied by `alpha / rank`."""
    batch: int = Field(default=64, ge=1)
    """The samples or episodes in an update, over all devices."""
    device_batch: int = Field(default=2, ge=1)
    """Those in one backward pass on one device."""
    max_tokens: int = Field(default=8192, ge=1)
    """The longest conversation, in tokens."""
    weight_decay: float = 0.1
    """AdamW's."""
    train_vision: bool = True
    """Whether the vision encoder trains. Under LoRA, its last blocks and its projection into the language model then
    train in full."""
    full_vision_blocks: int = 4
    """How many of those last blocks."""
    processor: dict[str, Any] = Field(default={})
    """Options for the model's processor, such as the size of a picture."""
    chat_template_kwargs: dict[str, Any] = Field(default={})
    """Options for its chat template, such as {"enable_thinking": false}."""
    seed: int = 0
    """For new weights, the order of the data, and sampling."""


def _for_both_stages(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


class SupervisedRecipe(Recipe):
    """The hyperparameters of learning from a dataset. In place of a pair, one number holds for both stages."""

    learning_rates: Annotated[tuple[float, float], BeforeValidator(_for_both_stages)] = (1e-4, 5e-5)
    """The peak rate of each of the two stages."""
    steps: Annotated[tuple[int, int], BeforeValidator(_for_both_stages)] = (-1, -1)
    """The updates of each stage, or -1 for one epoch."""
    replay: float = 0.15
    """The share of the second stage's samples that come from the dataset's first part."""


class GRPORecipe(Recipe):
    """The hyperparameters of GRPO."""

    learning_rate: float = 1e-5
    """It is constant."""
    adam_epsilon: float = Field(default=1e-8, gt=0)
    """AdamW's."""
    loss: Literal["dapo", "grpo"] = "dapo"
    """Under "dapo" each token weighs the same, and under "grpo" each episode."""
    steps: int = Field(default=500, ge=1)
    """The updates."""
    group: int = Field(default=8, ge=2)
    """The episodes of one task, which are compared with each other."""
    reply_tokens: int = Field(default=512, ge=1)
    """The longest reply, in tokens. For a model that can think, the default is a quarter of `max_tokens`, whose default
    is then 32,768."""
    temperature: float = Field(default=1.0, gt=0)
    """That of the replies."""
    kl: float = Field(default=0.0, ge=0)
    """The weight of the divergence from the model at the start."""
    weight_decay: float = 0.0
    """AdamW's."""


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
    """A preset with the user's changes, checked. A tuned model brings the options of its chat template."""
    check_choice("preset", preset, tuple(presets))
    recipe = presets[preset].read(presets[preset].model_dump() | changes)
    for_template = tuning_of(recipe.model).chat_template_kwargs | recipe.chat_template_kwargs
    return recipe.model_copy(update={"chat_template_kwargs": for_template})
