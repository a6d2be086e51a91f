"""EASEL's two LoRA stages, on TRL and PEFT: C1, then C2 with some C1 replayed."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import datasets
import peft
import torch
import transformers
import trl
from accelerate import PartialState
from PIL import Image
from pydantic import BaseModel

from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import require_same_settings
from sketchenv.util.checks import check_choice
from sketchenv.util.files import replacing_folder

FORMAT_VERSION = 1
ZERO_2 = {
    "zero_optimization": {"stage": 2},
    "bf16": {"enabled": "auto"},
    **dict.fromkeys(("train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping"), "auto"),
}


class Recipe(BaseModel, extra="forbid"):
    """The defaults are the paper's."""

    model: str = "Qwen/Qwen3.5-9B"
    rank: int = 64
    alpha: int = 128
    learning_rates: tuple[float, float] = (1e-4, 5e-5)
    steps: tuple[int, int] = (-1, -1)  # -1 for one epoch
    replay: float = 0.15  # C1's share of the second stage
    batch: int = 64  # over all devices
    device_batch: int = 2
    max_tokens: int = 8192
    weight_decay: float = 0.1
    train_vision: bool = True  # LoRA on the vision tower too, with its last blocks and the merger in full
    full_vision_blocks: int = 4
    processor: dict[str, Any] = {}
    seed: int = 0


_TILE = {"longest_edge": 256}
PRESETS = {
    "paper": Recipe(),
    "cpu": Recipe(
        model="HuggingFaceTB/SmolVLM-256M-Instruct",
        rank=16,
        alpha=32,
        learning_rates=(1e-3, 5e-4),
        steps=(45, 15),
        batch=1,
        device_batch=1,
        train_vision=False,
        # One 256 px tile a picture, in place of 17 of 512 px. Ours have only 128 px to show.
        processor={"do_image_splitting": False, "size": _TILE, "max_image_size": _TILE, "image_seq_len": 16},
    ),
}


def finetune(data: Path | str, out: Path | str, preset: str = "cpu", **changes: Any) -> Path:
    """Train, or continue, and return the folder of the merged model."""
    check_choice("preset", preset, tuple(PRESETS))
    recipe, data, out = Recipe(**{**PRESETS[preset].model_dump(), **changes}), Path(data), Path(out)
    stages = stage_samples(data, recipe)
    _claim(RunFolder(out), recipe, data)
    transformers.set_seed(recipe.seed)
    processor = transformers.AutoProcessor.from_pretrained(recipe.model, **recipe.processor)
    dtype = torch.bfloat16 if torch.cuda.is_available() else torch.float32
    model = trainable_model(recipe, dtype)

    for stage, samples in enumerate(stages):
        folder = out / f"stage-{stage + 1}"
        trainer = trl.SFTTrainer(
            model, _config(recipe, stage, folder), train_dataset=samples, processing_class=processor
        )
        # The trainer's state is the last file of a checkpoint, so one that a kill cut short is passed over.
        whole = [path.parent for path in folder.glob("checkpoint-*/trainer_state.json")]
        latest = max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
        if (folder / "done").exists():
            peft.set_peft_model_state_dict(model, peft.load_peft_weights(str(folder)))
            continue
        trainer.train(resume_from_checkpoint=str(latest) if latest else None)
        trainer.save_model()
        trainer.accelerator.wait_for_everyone()
        (folder / "done").touch()
        trainer.accelerator.free_memory()
    if PartialState().is_main_process:
        with replacing_folder(out / "model") as draft:
            model.merge_and_unload().to(dtype).save_pretrained(draft)
            processor.save_pretrained(draft)
    return out / "model"


def trainable_model(recipe: Recipe, dtype: torch.dtype) -> Any:
    """The model with its adapters. What trains is fp32: in bf16, most updates are too small to move a weight."""
    model: Any = transformers.AutoModelForImageTextToText.from_pretrained(recipe.model, dtype=dtype)
    model = peft.get_peft_model(model, lora_config(model, recipe))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    return model


def stage_samples(data: Path, recipe: Recipe) -> list[datasets.Dataset]:
    """Each stage's prompts and completions. A dataset of demonstrations makes a single stage."""
    if not (data / "dataset.json").is_file() or not (data / "README.md").is_file():
        raise ValueError(f"{data} is not a finished dataset: make it, or continue it, with `sketchenv dataset`")
    parts = {name: sorted(map(str, data.glob(f"{name}-*.jsonl"))) for name in ("c1", "c2", "demos")}
    text = {name: datasets.Dataset.from_text(files) for name, files in parts.items() if files}
    stages: list[Any] = [text["demos"]] if "demos" in text else [text["c1"], text["c2"]]
    if len(stages) == 2:
        count = min(round(len(stages[1]) * recipe.replay / (1 - recipe.replay)), len(stages[0]))
        stages[1] = datasets.concatenate_datasets([stages[1], stages[0].shuffle(recipe.seed).select(range(count))])

    def read(batch: dict[str, list[str]]) -> dict[str, list[Any]]:
        samples = [json.loads(line) for line in batch["text"]]
        messages = [
            [{**item, "content": _blocks(item["content"])} for item in sample["messages"]] for sample in samples
        ]
        return {
            "prompt": [each[:-1] for each in messages],
            "completion": [each[-1:] for each in messages],  # TRL puts the loss on these tokens alone
            "images": [[Image.open(data / name).convert("RGB") for name in sample["images"]] for sample in samples],
        }

    return [stage.with_transform(read) for stage in stages]


def _blocks(content: Any) -> list[dict[str, str]]:
    """Given strings, TRL would move every picture into the first turn."""
    if not isinstance(content, str):
        return content
    pieces = filter(None, re.split("(<image>)", content))
    return [{"type": "image"} if piece == "<image>" else {"type": "text", "text": piece} for piece in pieces]


def lora_config(model: Any, recipe: Recipe) -> peft.LoraConfig:
    names = [name for name, _ in model.named_modules()]
    blocks = [name for name in names if re.fullmatch(r".*\b(visual|vision_\w+)\b.*\.(blocks|layers)\.\d+", name)]
    mergers = [name for name in names if re.fullmatch(r".*\b(merger|connector|multi_modal_projector)", name)]
    in_full = [*blocks[::-1][: recipe.full_vision_blocks], *mergers] if recipe.train_vision else []
    left_out = [*in_full, "lm_head"] if recipe.train_vision else [*mergers, *blocks, "lm_head"]
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    targets = [name for name in linear if not any(f"{name}.".startswith(f"{other}.") for other in left_out)]
    return peft.LoraConfig(
        r=recipe.rank, lora_alpha=recipe.alpha, target_modules=targets, modules_to_save=in_full or None
    )


def _config(recipe: Recipe, stage: int, folder: Path) -> trl.SFTConfig:
    has_gpu, devices = torch.cuda.is_available(), int(os.environ.get("WORLD_SIZE", 1))
    accumulation, leftover = divmod(recipe.batch, recipe.device_batch * devices)
    if leftover:
        raise ValueError(
            f"batch {recipe.batch} is no multiple of device_batch {recipe.device_batch} on {devices} devices"
        )
    return trl.SFTConfig(
        str(folder),
        learning_rate=recipe.learning_rates[stage],
        max_steps=recipe.steps[stage],
        num_train_epochs=1,
        lr_scheduler_type="cosine",
        warmup_steps=0.03,
        weight_decay=recipe.weight_decay,
        per_device_train_batch_size=recipe.device_batch,
        gradient_accumulation_steps=accumulation,
        max_length=recipe.max_tokens,
        completion_only_loss=True,
        bf16=has_gpu,
        use_cpu=not has_gpu,
        activation_checkpointing=has_gpu,
        deepspeed=ZERO_2 if has_gpu and devices > 1 else None,
        remove_unused_columns=False,
        logging_steps=10,
        save_steps=0.1,
        save_total_limit=2,
        report_to="none",
        seed=recipe.seed,
    )


def _claim(folder: RunFolder, recipe: Recipe, data: Path) -> None:
    made_from = hashlib.sha256((data / "dataset.json").read_bytes()).hexdigest()[:16]
    settings = {"version": FORMAT_VERSION, "dataset": made_from, **recipe.model_dump(mode="json")}
    if (file := folder.path / "finetune.json").exists() and any(folder.path.glob("stage-*/*")):
        require_same_settings(folder.path, json.loads(file.read_bytes()), settings)
    elif os.environ.get("RANK", "0") == "0":
        folder.replace(file.name, json.dumps(settings, indent=1).encode())
