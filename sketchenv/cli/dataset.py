"""`sketchenv dataset`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sketchenv.cli.display import progress
from sketchenv.cli.options import ApiKeyEnv, BaseUrl, Chat, Ray, Set, given, merged, parse_assignments
from sketchenv.util.text import counted


def dataset(
    count: Annotated[int, Option(min=1, help="References, or episodes. Each reference gives 40 samples.")],
    out: Annotated[Path, Option(help="The dataset's folder. The same command continues it.")],
    references: Annotated[Path | None, Option(help="Your own pictures, in place of generated ones.")] = None,
    env: Annotated[str | None, Option(metavar="ID", help="Export this env's demonstrations, not EASEL-Data.")] = None,
    options: Set = None,
    chat: Chat = None,
    dialect: Annotated[Literal["trl", "llama-factory"], Option(help="Content as blocks, or as strings.")] = "trl",
    minari: Annotated[bool, Option("--minari", help="Also write a Minari dataset.")] = False,
    effort: Annotated[float, Option(help="The expert's search time, as a factor.")] = 1.0,
    seed: Annotated[int, Option(help="For the tasks, the expert and the steps that are sampled.")] = 0,
    rationale_model: Annotated[str | None, Option(help="A model, named as for --agent, that explains moves.")] = None,
    rationale_share: Annotated[float | None, Option(help="The share of episodes it explains. Default: 0.1.")] = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    workers: Annotated[int | None, Option("--concurrency", "--workers", min=1, help="Default: the cores.")] = None,
    ray: Ray = None,
) -> None:
    """Build EASEL-Data, or expert demonstrations of any env."""
    from sketchenv.datasets.build import build_dataset
    from sketchenv.datasets.settings import DatasetSettings

    if rationale_share is not None and not rationale_model:
        raise ValueError("--rationale-share goes with --rationale-model")
    settings = DatasetSettings(
        count=count,
        env_id=env,
        options=merged(parse_assignments(options), given(references=references)),
        chat=parse_assignments(chat, read_files=True),
        dialect=dialect,
        effort=effort,
        seed=seed,
        rationale_model=rationale_model,
        **given(rationale_share=rationale_share),
    )
    model = given(base_url=base_url, api_key_env=api_key_env)
    with progress("episodes") as advance:
        counts = build_dataset(out, settings, minari=minari, model=model, workers=workers, ray=ray, on_progress=advance)
    parts = ", ".join(f"{number:,} in {part}" for part, number in counts.items())
    shares = f" ({parts})" if len(counts) > 1 else ""
    print(f"Wrote {counted(sum(counts.values()), 'sample')}{shares} to {out}")
