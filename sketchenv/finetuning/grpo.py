"""GRPO on whole episodes, with the pictures of every turn."""

import contextlib
import hashlib
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import datasets
import transformers
import trl
from accelerate import PartialState
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.finetuning.recipes import FROM_SCRATCH, GRPO_PRESETS, GRPORecipe, chosen_recipe
from sketchenv.finetuning.trainers import (
    begun_with,
    claimed,
    latest_checkpoint,
    mention_idle_gpus,
    on_one_gpu,
    trainer_settings,
    updates_in,
)
from sketchenv.finetuning.transcript import Transcript
from sketchenv.finetuning.weights import load_trained, pretrained, processor_of, save_merged, trainable
from sketchenv.models.templates import can_think
from sketchenv.models.tuning import SETTINGS_FILE, Tuning, tuning_of
from sketchenv.rollouts import Rollout, appending_chat, training_tasks
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.util.files import replace_file

UPDATES_BETWEEN_CHECKPOINTS = 10
THINKING_CONVERSATION, REPLIES_OF_THINKING = 2**15, 4  # its tokens by default, and the longest replies that fill it
log = logging.getLogger("sketchenv")


def grpo(
    env_id: str,
    out: Path | str,
    preset: str | None = None,
    *,
    init: Path | str | None = None,
    options: dict[str, Any] | None = None,
    chat: dict[str, Any] | None = None,
    **changes: Any,
) -> Path:
    """Train a vision-language model by GRPO on whole episodes, or continue a run, as `sketchenv finetune --algo grpo`
    does.

    Args:
        env_id: The env's id.
        out: The run's folder.
        preset: "tiny", "cpu" or "paper". By default it is that of `init`, or else "cpu".
        init: A finished fine-tuning run, whose model is the start.
        options: For `gym.make`, such as `level` and `reward`.
        chat: For `ChatWrapper`, over those that the model has been tuned with.
        **changes: Hyperparameters, in place of the preset's.

    Returns:
        The folder of the trained model, which `from_pretrained` opens.
    """
    out, options = Path(out), {"split": "train", **(options or {})}
    if init and "model" in changes:
        raise ValueError("--init names the model to start from: leave out --model")
    earlier = _finished_run(Path(init)) if init else {}
    start = {"model": str(Path(init) / "model"), "processor": {}} if init else {}  # whose processor is already set
    preset = preset or earlier.get("preset", "cpu")
    recipe = chosen_recipe(GRPO_PRESETS, preset, start | changes)
    if recipe.model == FROM_SCRATCH:
        raise ValueError("random weights never make a valid call: train on demonstrations first, and give --init RUN")
    if recipe.batch % recipe.group:
        raise ValueError(f"batch {recipe.batch} is no multiple of group {recipe.group}")
    stored = begun_with(out)
    chat = appending_chat(_inherited_chat(recipe.model, stored) | (chat or {}))
    recipe = chosen_recipe(GRPO_PRESETS, preset, _default_limits(recipe, stored, changes) | start | changes)
    config = on_one_gpu(_config(recipe, out / "stage-1"))

    with contextlib.ExitStack() as held:
        episodes_at_once = config.per_device_train_batch_size * config.gradient_accumulation_steps
        envs = [held.enter_context(make_env(env_id, options)) for _ in range(episodes_at_once)]
        check_ready(envs[0])
        Rollout(envs[0], 0, chat)  # a wrong option fails before a model is loaded
        latest = latest_checkpoint(out / "stage-1")
        done = updates_in(latest) if latest else 0
        settings = {
            "algo": "grpo",
            "preset": preset,
            "env_id": env_id,
            "options": options,
            "chat": chat,
            **recipe.model_dump(mode="json", exclude={"steps"}),  # more steps continue a run
        }
        if init:
            settings["model"] = f"a run whose weights have the hash {_fingerprint(Path(recipe.model))}"
        held.enter_context(claimed(out, settings, [f"it has made {done} steps"] if done > recipe.steps else []))

        mention_idle_gpus()
        transformers.set_seed(recipe.seed)
        model, processor = pretrained(recipe)
        model = trainable(model, recipe)
        if latest and done == recipe.steps:
            load_trained(model, latest)
        else:
            trainer = EpisodeTrainer(model, processor, config, envs, chat, recipe)
            trainer.train(resume_from_checkpoint=str(latest) if latest else None)
        save_merged(
            model, processor, Tuning(chat=chat, chat_template_kwargs=recipe.chat_template_kwargs), out / "model"
        )
        if PartialState().is_main_process:
            _write_curve(out)
    return out / "model"


class EpisodeTrainer(trl.GRPOTrainer):
    """TRL's trainer, whose completions are episodes. It plays one in each of `envs` at a time."""

    def __init__(
        self, model: Any, processor: Any, config: trl.GRPOConfig, envs: list[SketchEnv], chat: Any, recipe: GRPORecipe
    ) -> None:
        self._envs, self._chat, self._recipe, self._processor = envs, chat, recipe, processor
        # A rollout function gets nothing of a row but its prompt, so that holds the task's number.
        tasks = training_tasks(envs[0], recipe.steps * recipe.batch // recipe.group, recipe.seed)
        rows = datasets.Dataset.from_list([{"prompt": [{"role": "user", "content": str(task)}]} for task in tasks])
        config.generation_kwargs = {"suppress_tokens": _placeholder_tokens(processor)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You are using `rollout_func`")  # pyproject.toml pins TRL for this
            super().__init__(
                model, episode_reward, config, rows, processing_class=processor, rollout_func=self._play_episodes
            )

    @override
    def _generate(self, prompts: list[Any]) -> Any:
        """TRL takes no pictures from a rollout function, and would score the tokens without them."""
        *tokens, extra_fields, _ = super()._generate(prompts)
        return *tokens, extra_fields, extra_fields.pop("pictures")

    def _play_episodes(self, prompts: list[Any], trainer: Any) -> dict[str, Any]:
        recipe, processor = self._recipe, self._processor
        tasks = [int(prompt[0]["content"]) for prompt in prompts]
        rollouts = [Rollout(env, task, self._chat) for env, task in zip(self._envs, tasks, strict=True)]
        transcripts = [Transcript(processor, rollout.opening, **recipe.chat_template_kwargs) for rollout in rollouts]
        longest_prompt = recipe.max_tokens - recipe.reply_tokens
        needed = max(len(transcript.prompt) for transcript in transcripts)
        if needed > longest_prompt:
            raise ValueError(f"a task's first prompt has {needed:,} tokens: raise max_tokens, or lower reply_tokens")

        playing = list(zip(rollouts, transcripts, strict=True))
        while playing:
            tokens, pictures = [each.tokens for _, each in playing], [each.pictures for _, each in playing]
            with self.accelerator.autocast():  # TRL generates outside it, where bf16 and fp32 weights cannot meet
                replies = self._generate_single_turn(tokens, pictures, num_generations=1)[0]
            continuing = []
            for (rollout, transcript), reply in zip(playing, replies, strict=True):
                transcript.add_reply(reply)
                has_ended = reply[-1] in self.eos_token_ids
                text = processor.decode(reply[:-1] if has_ended else reply)
                turn = rollout.answer(text, truncated=not has_ended)
                if turn and transcript.add_turn(turn, longest_prompt):
                    continuing.append((rollout, transcript))
            playing = continuing

        return {
            "prompt_ids": [transcript.prompt for transcript in transcripts],
            "completion_ids": [transcript.completion for transcript in transcripts],
            "env_mask": [transcript.loss_mask for transcript in transcripts],
            "pictures": [transcript.pictures for transcript in transcripts],
            "logprobs": None,  # an update follows at once, so the trainer's own are the same
            "result": [rollout.finish() for rollout in rollouts],
        }


def episode_reward(result: list[Any], log_metric: Any, **other_columns: Any) -> list[float | None]:
    """TRL's reward function: the return of each episode's `result`. It also logs the scores and the refusals."""
    for each in result:
        log_metric("score", each.score)
        log_metric("invalid", each.invalid)
    return [each.reward for each in result]


def _placeholder_tokens(processor: Any) -> list[int]:
    """The tokens whose places a picture, a video or a sound fills. A reply that held one could not be read back."""
    tokens = [getattr(processor, f"{kind}_token", None) for kind in ("image", "video", "audio")]
    return processor.tokenizer.convert_tokens_to_ids([str(token) for token in tokens if token])


def _inherited_chat(model: str, stored: dict[str, Any]) -> dict[str, Any]:
    """The chat options of a tuned `model` that a rollout can keep. A run that has begun gains none."""
    kept = {name: value for name, value in tuning_of(model).chat.items() if name not in ("history", "images")}
    return {name: value for name, value in kept.items() if name in stored.get("chat", kept)}


def _default_limits(recipe: GRPORecipe, stored: dict[str, Any], changes: dict[str, Any]) -> dict[str, int]:
    """The token limits in place of the preset's: those that the run began with, or room for a model to think."""
    if stored.get("algo") == "grpo":
        return {name: stored[name] for name in ("max_tokens", "reply_tokens")}
    if not can_think(processor_of(recipe)):
        return {}
    longest = recipe.max_tokens if "max_tokens" in changes else THINKING_CONVERSATION
    return {"max_tokens": longest, "reply_tokens": max(longest // REPLIES_OF_THINKING, 1)}


def _finished_run(run: Path) -> dict[str, Any]:
    """Its settings."""
    if not (run / SETTINGS_FILE).is_file() or not (run / "model").is_dir():
        raise ValueError(f"{run} is not a finished fine-tuning run: --init takes the --out of a `sketchenv finetune`")
    return json.loads((run / SETTINGS_FILE).read_bytes())


def _fingerprint(model: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(model.glob("*.safetensors")):
        with file.open("rb") as weights:
            digest.update(hashlib.file_digest(weights, "sha256").digest())
    return digest.hexdigest()[:16]


def _write_curve(out: Path) -> None:
    """The means over each update's episodes, from the trainer's own log."""
    latest = latest_checkpoint(out / "stage-1")
    assert latest  # the trainer saves its last step
    state = json.loads((latest / "trainer_state.json").read_bytes())
    curve = [{name: line[name] for name in ("step", "reward", "score", "invalid")} for line in state["log_history"]]
    replace_file(out / "curve.json", json.dumps(curve).encode())
    if all(line["frac_reward_zero_std"] == 1 for line in state["log_history"]):
        log.warning(
            "The model has learned nothing: all episodes of each task earned the same. Try more demonstrations "
            "first, a lower level or a denser reward."
        )


def _config(recipe: GRPORecipe, folder: Path) -> trl.GRPOConfig:
    return trl.GRPOConfig(
        str(folder),
        learning_rate=recipe.learning_rate,
        adam_epsilon=recipe.adam_epsilon,
        loss_type=recipe.loss,
        lr_scheduler_type="constant",  # which, with tasks in a fixed order, lets a run go on to more steps
        shuffle_dataset=False,
        max_steps=recipe.steps,
        num_generations=recipe.group,
        max_completion_length=recipe.reply_tokens,
        temperature=recipe.temperature,
        beta=recipe.kl,
        logging_steps=1,
        save_steps=UPDATES_BETWEEN_CHECKPOINTS,
        **trainer_settings(recipe),
    )
