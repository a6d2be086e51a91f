"""Learning from a dataset. EASEL-Data makes two stages: its first part, and then its second with some of the first."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import transformers
import trl
from PIL import Image

from sketchenv.chat.messages import Message
from sketchenv.core.baselines import play_at_random
from sketchenv.core.ids import current_id
from sketchenv.datasets.build import EASEL_ENV
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.dialogue import LINE
from sketchenv.envs.zoom import WHOLE, ZOOM
from sketchenv.finetuning.recipes import FROM_SCRATCH, SUPERVISED_PRESETS, SupervisedRecipe, chosen_recipe
from sketchenv.finetuning.scratch import from_scratch
from sketchenv.finetuning.trainers import claimed, latest_checkpoint, mention_idle_gpus, on_one_gpu, trainer_settings
from sketchenv.finetuning.weights import load_trained, pretrained, save_merged, trainable
from sketchenv.models.templates import check_template_options
from sketchenv.models.tuning import Tuning
from sketchenv.rollouts import training_tasks
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.tools import ToolCall

SAMPLES_FOR_VOCABULARY, EPISODES_FOR_VOCABULARY = 1000, 20


def finetune(data: Path | str, out: Path | str, preset: str = "cpu", **changes: Any) -> Path:
    """Train a vision-language model on a dataset, or continue a run, as `sketchenv finetune` does.

    Args:
        data: A folder that `sketchenv dataset` made.
        out: The run's folder.
        preset: "tiny", "cpu" or "paper".
        **changes: Hyperparameters, in place of the preset's.

    Returns:
        The folder of the trained model, which `from_pretrained` opens.
    """
    recipe, data, out = chosen_recipe(SUPERVISED_PRESETS, preset, changes), Path(data), Path(out)
    stages = stage_samples(data, recipe)
    described = (data / "dataset.json").read_bytes()
    dataset, made_from = DatasetSettings.model_validate_json(described), hashlib.sha256(described).hexdigest()[:16]
    with claimed(out, {"dataset": made_from, "preset": preset, **recipe.model_dump(mode="json")}):
        mention_idle_gpus()
        transformers.set_seed(recipe.seed)
        is_new = recipe.model == FROM_SCRATCH
        model, processor = from_scratch(_texts_to_come(dataset, stages[0])) if is_new else pretrained(recipe)
        check_template_options(processor, recipe.chat_template_kwargs)
        model = trainable(model, recipe)
        for stage, samples in enumerate(stages):
            folder = out / f"stage-{stage + 1}"
            config = on_one_gpu(_config(recipe, stage, folder))
            trainer = trl.SFTTrainer(model, config, train_dataset=samples, processing_class=processor)
            if (folder / "done").exists():
                load_trained(model, folder)
                continue
            latest = latest_checkpoint(folder)
            trainer.train(resume_from_checkpoint=str(latest) if latest else None)
            trainer.save_model()
            trainer.accelerator.wait_for_everyone()
            (folder / "done").touch()
            trainer.accelerator.free_memory()
        tuning = Tuning(chat=dataset.chat, chat_template_kwargs=recipe.chat_template_kwargs)
        save_merged(model, processor, tuning, out / "model")
    return out / "model"


def stage_samples(data: Path, recipe: SupervisedRecipe) -> list[datasets.Dataset]:
    """Each stage's prompts and completions. A dataset of demonstrations makes a single stage."""
    if not (data / "dataset.json").is_file() or not (data / "README.md").is_file():
        raise ValueError(f"{data} is not a finished dataset: make it, or continue it, with `sketchenv dataset`")
    parts = {name: sorted(map(str, data.glob(f"{name}-*.jsonl"))) for name in ("c1", "c2", "demos")}
    text = {name: datasets.Dataset.from_text(files) for name, files in parts.items() if files}
    stages: list[Any] = [text["demos"]] if "demos" in text else [text["c1"], text["c2"]]
    if len(stages) == 2:
        first, second = stages
        count = min(round(len(second) * recipe.replay / (1 - recipe.replay)), len(first))
        replayed = first.shuffle(recipe.seed).select(range(count))
        stages = [first, datasets.concatenate_datasets([second, replayed])]

    def read(batch: dict[str, list[str]]) -> dict[str, list[Any]]:
        samples = [json.loads(line) for line in batch["text"]]
        messages = [
            [{**item, "content": _blocks(item["content"])} for item in sample["messages"]] for sample in samples
        ]
        return {
            "prompt": [each[:-1] for each in messages],
            "completion": [each[-1:] for each in messages],  # TRL puts the loss on these tokens alone
            "images": [[Image.open(data / name).convert("RGB") for name in sample["images"]] for sample in samples],
            "chat_template_kwargs": [recipe.chat_template_kwargs] * len(samples),
        }

    return [stage.with_transform(read) for stage in stages]


def _blocks(content: Any) -> list[dict[str, str]]:
    """Given strings, TRL would move every picture into the first turn."""
    if not isinstance(content, str):
        return content
    pieces = filter(None, re.split("(<image>)", content))
    return [{"type": "image"} if piece == "<image>" else {"type": "text", "text": piece} for piece in pieces]


def _texts_to_come(settings: DatasetSettings, samples: datasets.Dataset) -> Iterator[str]:
    """What a new vocabulary must cover: the samples, and the feedback on mistakes, which no expert gets."""
    messages = [
        item
        for sample in itertools.islice(samples, SAMPLES_FOR_VOCABULARY)
        for item in sample["prompt"] + sample["completion"]
    ]
    with make_env(current_id(settings.env_id or EASEL_ENV), {**settings.options, "split": "train"}) as env:
        for task in training_tasks(env, EPISODES_FOR_VOCABULARY, seed=0):
            env.reset(options={"task": task})
            session = Session(env, chat=settings.chat)
            for move in play_at_random(env, task):
                session.play(move)
                messages.append(session.chat.latest())
            if not session.chat.turns.is_plain:
                messages += _after_careless_turns(session, task)
    return (block["text"] for item in messages for block in item["content"] if block["type"] == "text")


def _after_careless_turns(session: Session, task: int) -> Iterator[Message]:
    """What a model is told of several moves, a random path and a zoom, and of each tool's call without its
    arguments."""
    env, turns, rng = session.env, session.chat.turns, np.random.default_rng(task)
    session.reset(options={"task": task})
    start, move = session.snapshot(), env.to_call(next(play_at_random(env, task)))
    calls = [move, *(ToolCall(tool.name) for tool in turns.tools)]
    if any(tool.name == LINE.name for tool in turns.tools):
        calls.append(ToolCall(LINE.name, {"points": rng.integers(SCALE, size=(3, 2)).tolist()}))
    if turns.zoom:
        calls.append(ToolCall(ZOOM.name, {"box": WHOLE}))
    for call in calls:
        session.restore(start)
        session.play("\n".join(map(env.dialogue.write, [move, call])))
        yield session.chat.latest()


def _config(recipe: SupervisedRecipe, stage: int, folder: Path) -> trl.SFTConfig:
    return trl.SFTConfig(
        str(folder),
        learning_rate=recipe.learning_rates[stage],
        max_steps=recipe.steps[stage],
        num_train_epochs=1,
        lr_scheduler_type="cosine",
        warmup_steps=0.03,
        max_length=recipe.max_tokens,
        completion_only_loss=True,
        logging_steps=10,
        save_steps=0.1,
        **trainer_settings(recipe),
    )
