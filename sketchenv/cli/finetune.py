from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sketchenv.cli.options import Hyper, given, merged, parse_assignments
from sketchenv.util.extras import require


def finetune(
    data: Annotated[Path, Argument(help="A folder made by `sketchenv dataset`.")],
    out: Annotated[Path, Option(help="The folder for adapters and the model. The same command continues it.")],
    preset: Annotated[Literal["cpu", "paper"], Option(help="SmolVLM-256M briefly, or the paper's recipe.")] = "cpu",
    model: Annotated[str | None, Option(help="A Hugging Face name or a folder, in place of the preset's.")] = None,
    hyper: Hyper = None,
) -> None:
    """Fine-tune a vision-language model with LoRA, in two stages."""
    require("finetune", "torch", "transformers", "trl", "peft", "datasets")
    if preset == "paper" and not model:
        require("finetune", "torchvision")  # for Qwen's processor
    from sketchenv.training.finetune import finetune as run

    folder = run(data, out, preset, **merged(parse_assignments(hyper), given(model=model)))
    print(f"Wrote {folder}. Evaluate it with --agent transformers:{folder}")
