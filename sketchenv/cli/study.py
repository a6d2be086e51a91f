from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sketchenv.cli.display import print_table, progress
from sketchenv.cli.options import Device, Import, Ray, Threads, Workers
from sketchenv.util.extras import require


def study(
    file: Annotated[Path, Argument(help="A TOML grid of envs, algorithms, rewards and seeds.")],
    out: Annotated[Path | None, Option(help="The same command continues it. Default: runs/ and FILE's name.")] = None,
    workers: Workers = None,
    threads: Threads = 1,
    device: Device = "cpu",
    ray: Ray = None,
    modules: Import = None,
) -> None:
    """Train and test every run of a grid, and compare them on one page."""
    require_training()
    from sketchenv.studies.grid import read_study
    from sketchenv.studies.running import Worker

    run_and_report(
        read_study(file), out or Path("runs", file.stem), Worker(device, threads, modules or ()), workers, ray
    )


def require_training() -> None:
    require("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")


def run_and_report(cells: list[Any], out: Path, worker: Any, workers: int | None, ray: str | None = None) -> None:
    from sketchenv.studies.running import run_cells

    with progress(f"% of {len(cells)} budgets") as advance:
        folders = run_cells(cells, out, worker, workers, ray, advance)
    report_training(folders, out)


def report_training(folders: list[Path], out: Path | None = None) -> None:
    from sketchenv.studies.report import write_training_report

    with progress("runs tested") as advance:
        page, rows = write_training_report(folders, out, advance)
    print_table(
        ("Task", "Run", "Seeds", "Test score", "95% over seeds", "Untrained", "Shortcut", "Help"), map(_row, rows)
    )
    for row in rows:
        for remark in row["remarks"]:
            print(f"{row['name']}: {remark}")
    print(f"Wrote {page}")


def _row(row: dict[str, Any]) -> list[Any]:
    trained, untrained, shortcut = (
        f"{row[key]['mean']:.3f}" if row[key] else "" for key in ("trained", "untrained", "shortcut")
    )
    interval = "{low:.3f} to {high:.3f}".format_map(row["trained"]) if trained and len(row["seeds"]) > 1 else ""
    return [row["task"], row["name"], len(row["seeds"]), trained, interval, untrained, shortcut, "; ".join(row["help"])]
