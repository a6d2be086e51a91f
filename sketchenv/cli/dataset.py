"""`sketchenv dataset`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sketchenv.cli.display import progress
from sketchenv.cli.flags import Flags
from sketchenv.cli.options import Chat, Ray, Set, given, merged, parse_assignments
from sketchenv.datasets.settings import DatasetSettings, SampleOptions
from sketchenv.models.connection import Address
from sketchenv.util.text import counted


def dataset(
    *,
    count: Annotated[int, Option(min=1, help="References, or episodes. Each reference gives 40 samples.")],
    out: Annotated[Path, Option(help="The dataset's folder. The same command continues it.")],
    references: Annotated[Path | None, Option(help="Your own pictures, in place of generated ones.")] = None,
    env: Annotated[str | None, Option(metavar="ID", help="Export this env's demonstrations, not EASEL-Data.")] = None,
    options: Set = None,
    chat: Chat = None,
    samples: Annotated[dict[str, Any], Flags(SampleOptions)],
    minari: Annotated[bool, Option("--minari", help="Also write a Minari dataset.")] = False,
    address: Annotated[dict[str, Any], Flags(Address, "Models")],
    workers: Annotated[int | None, Option("--concurrency", "--workers", min=1, help="Default: the cores.")] = None,
    ray: Ray = None,
) -> None:
    """Build EASEL-Data, or expert demonstrations of any env."""
    from sketchenv.datasets.build import build_dataset

    if "rationale_share" in samples and not samples.get("rationale_model"):
        raise ValueError("--rationale-share goes with --rationale-model")
    settings = DatasetSettings(
        count=count,
        env_id=env,
        options=merged(parse_assignments(options), given(references=references)),
        chat=parse_assignments(chat, read_files=True),
        **samples,
    )
    with progress("episodes") as advance:
        counts = build_dataset(
            out, settings, minari=minari, model=address, workers=workers, ray=ray, on_progress=advance
        )
    parts = ", ".join(f"{number:,} in {part}" for part, number in counts.items())
    shares = f" ({parts})" if len(counts) > 1 else ""
    print(f"Wrote {counted(sum(counts.values()), 'sample')}{shares} to {out}")
