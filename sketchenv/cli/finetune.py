"""`sketchenv finetune`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sketchenv.cli.options import Assignments, Chat, Hyper, Set, given, merged, parse_assignments, same_task_flags
from sketchenv.models.tuning import SETTINGS_FILE
from sketchenv.util.extras import require


def finetune(
    out: Annotated[Path, Option(help="The folder for checkpoints and the model. The same command continues it.")],
    data: Annotated[Path | None, Argument(help="For sft: a folder made by `sketchenv dataset`.")] = None,
    algo: Annotated[Literal["sft", "grpo"], Option(help="Learn from a dataset, or by playing an env.")] = "sft",
    env: Annotated[str | None, Option(metavar="ID", help="For grpo: the env.")] = None,
    init: Annotated[Path | None, Option(metavar="RUN", help="For grpo: start from this run's model.")] = None,
    options: Set = None,
    chat: Chat = None,
    preset: Annotated[
        Literal["cpu", "tiny", "paper"] | None,
        Option(help="SmolVLM-256M briefly, a tiny model from scratch, or a 9B one. Default: that of --init, or cpu."),
    ] = None,
    model: Annotated[str | None, Option(help="A Hugging Face name or a folder, in place of the preset's.")] = None,
    hyper: Hyper = None,
) -> None:
    """Fine-tune a vision-language model, on demonstrations or by RL."""
    if algo == "sft" and (not data or env or init or options or chat):
        raise ValueError("give a dataset's folder, or else --algo grpo --env ID, with --init, --set and --chat")
    if algo == "grpo" and (data or not env):
        raise ValueError("--algo grpo plays an env: give --env ID, and no dataset")
    require("trl", "torch", "transformers", "trl", "peft", "datasets")
    if preset == "paper" and not model:
        require("finetune", "torchvision")  # for Qwen's processor
    changes = merged(parse_assignments(hyper), given(model=model))
    if data:
        from sketchenv.finetuning.supervised import finetune as run

        folder = run(data, out, preset or "cpu", **changes)
        print(f"Wrote {folder}. Evaluate it with --agent transformers:{folder}")
    elif env:
        from sketchenv.finetuning.grpo import grpo

        shown = parse_assignments(chat, read_files=True)
        folder = grpo(env, out, preset, init=init, options=parse_assignments(options), chat=shown, **changes)
        print(f"Wrote {folder}. To test it as it was trained, run: {_test_command(env, out, options)}")


def _test_command(env_id: str, run: Path, options: Assignments) -> str:
    settings = json.loads((run / SETTINGS_FILE).read_bytes())
    command = ["sketchenv", "eval", env_id, "--agent", f"transformers:{run / 'model'}", *same_task_flags(options)]
    return shlex.join([*command, "--max-tokens", str(settings["reply_tokens"]), "--out", str(run / "test")])
