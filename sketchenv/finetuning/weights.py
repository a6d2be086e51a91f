"""Which of a model's weights train, and how they are saved."""

import json
import re
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from accelerate import PartialState

from sketchenv.finetuning.recipes import Recipe
from sketchenv.models.local import load_for_chat, load_model
from sketchenv.models.templates import check_template_options
from sketchenv.models.tuning import TUNING_FILE, Tuning
from sketchenv.util.files import replacing_folder
from sketchenv.util.secrets import without_credentials

_VISION_TOWERS = r"visual|vision_\w+"  # as model families name them
_MERGERS = "merger|connector|multi_modal_projector"


def processor_of(recipe: Recipe) -> Any:
    """The processor of the recipe's model, whose chat template must have the recipe's options."""
    processor = transformers.AutoProcessor.from_pretrained(recipe.model, **recipe.processor)
    check_template_options(processor, recipe.chat_template_kwargs)
    return processor


def pretrained(recipe: Recipe) -> tuple[Any, Any]:
    """The recipe's model and its processor."""
    processor = processor_of(recipe)
    return load_for_chat(recipe.model, processor), processor


def trainable(model: Any, recipe: Recipe) -> Any:
    """The model with its adapters. What trains is fp32: in bf16, most updates are too small to move a weight."""
    if recipe.rank:
        model = peft.get_peft_model(model, lora_config(model, recipe))
    elif not recipe.train_vision:
        for name, parameter in model.named_parameters():
            parameter.requires_grad = not re.search(rf"\b({_VISION_TOWERS}|{_MERGERS})\b", name)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    return model


def lora_config(model: Any, recipe: Recipe) -> peft.LoraConfig:
    """The LoRA settings for a `model`: adapters on its linear layers, but for those that the `recipe` trains in full or
    freezes.
    """
    names = [name for name, _ in model.named_modules()]
    blocks = [name for name in names if re.fullmatch(rf".*\b({_VISION_TOWERS})\b.*\.(blocks|layers)\.\d+", name)]
    mergers = [name for name in names if re.fullmatch(rf".*\b({_MERGERS})", name)]
    in_full = [*blocks[::-1][: recipe.full_vision_blocks], *mergers] if recipe.train_vision else []
    left_out = [*in_full, "lm_head"] if recipe.train_vision else [*mergers, *blocks, "lm_head"]
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    targets = [name for name in linear if not any(f"{name}.".startswith(f"{other}.") for other in left_out)]
    return peft.LoraConfig(
        r=recipe.rank, lora_alpha=recipe.alpha, target_modules=targets, modules_to_save=in_full or None
    )


def load_trained(model: Any, folder: Path) -> None:
    """Put the weights that a trainer saved in `folder` into the model."""
    if isinstance(model, peft.PeftModel):
        peft.set_peft_model_state_dict(model, peft.load_peft_weights(str(folder)))
    else:
        model.load_state_dict(load_model(folder).state_dict())


def save_merged(model: Any, processor: Any, tuning: Tuning, folder: Path) -> None:
    """Write the model, with its adapters merged in and its `tuning`, as a folder that `from_pretrained` opens.

    It is float32: in bfloat16, much of what a short run has learned is rounded away.
    """
    if PartialState().is_main_process:
        model = model.to("cpu", torch.float32)
        merged = model.merge_and_unload() if isinstance(model, peft.PeftModel) else model
        with replacing_folder(folder) as draft:
            merged.save_pretrained(draft)
            processor.save_pretrained(draft)
            (draft / TUNING_FILE).write_text(json.dumps(without_credentials(tuning.model_dump()), indent=1))
