"""What the two trainers share: their settings, their folder and its checkpoints."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from sketchenv.finetuning.recipes import Recipe
from sketchenv.models.tuning import SETTINGS_FILE
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import require_same_settings
from sketchenv.util.secrets import without_credentials

FORMAT_VERSION = 1
ZERO_2 = {
    "zero_optimization": {"stage": 2},
    "bf16": {"enabled": "auto"},
    **dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping"), "auto"),
}
Config = TypeVar("Config", bound=transformers.TrainingArguments)


def trainer_settings(recipe: Recipe) -> dict[str, Any]:
    """Keywords for either trainer's config."""
    has_gpu, devices = torch.cuda.is_available(), _processes()
    accumulation, leftover = divmod(recipe.batch, recipe.device_batch * devices)
    if leftover:
        raise ValueError(
            f"batch {recipe.batch} is no multiple of device_batch {recipe.device_batch} on {devices} devices"
        )
    return {
        "weight_decay": recipe.weight_decay,
        "per_device_train_batch_size": recipe.device_batch,
        "gradient_accumulation_steps": accumulation,
        "bf16": has_gpu,
        "use_cpu": not has_gpu,
        "activation_checkpointing": has_gpu,
        "deepspeed": ZERO_2 if has_gpu and devices > 1 else None,
        "remove_unused_columns": False,
        "save_total_limit": 2,
        "report_to": "none",
        "seed": recipe.seed,
    }


def on_one_gpu(config: Config) -> Config:
    """The trainer's `config`, with one GPU for this process.

    Given several, TRL refuses to train. There is no public setting for this: the trainer assigns the same attribute
    for a model that it must not copy.
    """
    config._n_gpu = min(config.n_gpu, 1)
    return config


def mention_idle_gpus() -> None:
    """Say how to use the machine's other GPUs, if this process is the only one."""
    if (gpus := torch.cuda.device_count()) > 1 and _processes() == 1:
        logging.getLogger("sketchenv").warning(
            "Training on the first of %d GPUs. To use them all, install DeepSpeed and run: "
            "accelerate launch --num_processes %d -m sketchenv finetune ...",
            gpus,
            gpus,
        )


def _processes() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def begun_with(out: Path) -> dict[str, Any]:
    """The settings of the run in `out`, or none if it has saved nothing yet."""
    has_begun = (out / SETTINGS_FILE).exists() and any(out.glob("stage-*/*"))
    return json.loads((out / SETTINGS_FILE).read_bytes()) if has_begun else {}


@contextlib.contextmanager
def claimed(out: Path, settings: dict[str, Any], conflicts: Sequence[str] = ()) -> Iterator[None]:
    """Hold the folder for a new run, or for one that continues with the same settings."""
    folder, settings = RunFolder(out), {"version": FORMAT_VERSION, **settings}
    is_main_process = os.environ.get("RANK", "0") == "0"
    with folder.lock() if is_main_process else contextlib.nullcontext():
        if stored := begun_with(out):
            stored.setdefault("chat_template_kwargs", {})  # a run that stores none was trained with none
            require_same_settings(out, stored, settings, conflicts)
        elif is_main_process:
            folder.write_json(SETTINGS_FILE, without_credentials(settings))
        yield


def latest_checkpoint(stage: Path) -> Path | None:
    """The newest whole checkpoint in a `stage`'s folder, or None.

    The trainer's state is its last file, so one that a kill cut short is passed over.
    """
    whole = [path.parent for path in stage.glob("checkpoint-*/trainer_state.json")]
    return max(whole, key=updates_in, default=None)


def updates_in(checkpoint: Path) -> int:
    """How many updates had been made when a `checkpoint` was saved."""
    return int(checkpoint.name.rpartition("-")[2])
