"""`sketchenv study`, and what `train` and `report` share with it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sketchenv.cli.display import print_table, progress
from sketchenv.cli.evaluate import INCOMPLETE
from sketchenv.cli.options import Device, DryRun, Import, MaxCalls, MaxCost, Price, Ray, Regret, Threads, Workers, given
from sketchenv.cli.summaries import print_forecasts, print_report
from sketchenv.evaluation.caps import Caps
from sketchenv.evaluation.forecasts import forecast_plans
from sketchenv.evaluation.plans import Plan
from sketchenv.evaluation.report import make_report
from sketchenv.evaluation.report.page import PAGE
from sketchenv.studies.evaluating import play_study
from sketchenv.studies.files import read_toml
from sketchenv.studies.models import plan_study
from sketchenv.util.extras import require_training

InPlaceOfTheFiles = Annotated[int | None, Option(min=1, help="In place of the file's.", rich_help_panel="Models")]


def study(
    file: Annotated[Path, Argument(help="TOML: models, suites, levels and methods; or envs, algorithms and seeds.")],
    out: Annotated[Path | None, Option(help="The same command continues it. Default: runs/ and FILE's name.")] = None,
    workers: Workers = None,
    threads: Threads = 1,
    device: Device = "cpu",
    ray: Ray = None,
    modules: Import = None,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    price: Price = None,
    limit: InPlaceOfTheFiles = None,
    repeats: InPlaceOfTheFiles = None,
    concurrency: Annotated[int | None, Option(min=1, help="Episodes at once.", rich_help_panel="Models")] = None,
    regret: Regret = "sample",
) -> None:
    """Evaluate a file's models, or train its grid of runs, and compare them on one page."""
    out = out or Path("runs", file.stem)
    keys = read_toml(file).keys()
    if not keys & {"models", "algos", "variants"}:
        raise ValueError(f"{file} needs models to evaluate, or else envs, algos, and steps or minutes to train")
    if "models" not in keys:
        caps = given(max_cost=max_cost, max_calls=max_calls, price=price, dry_run=dry_run or None)
        _refuse(caps | given(limit=limit, repeats=repeats, concurrency=concurrency), f"{file} has no models")
        require_training()
        from sketchenv.studies.grid import read_study
        from sketchenv.studies.running import Worker

        run_and_report(read_study(file), out, Worker(device, threads, modules or ()), workers, ray)
        return
    for_training = given(workers=workers, threads=None if threads == 1 else threads)
    _refuse(for_training | given(device=None if device == "cpu" else device), f"{file} trains nothing")
    plans = plan_study(file, out, price, **given(limit=limit, repeats=repeats))
    if dry_run:
        _print_forecasts(plans, max_cost)
        return
    with progress("steps") as advance:
        is_complete = play_study(plans, out, Caps(max_calls, max_cost), concurrency, ray, advance)
    with progress("episodes in the report") as advance:
        report = make_report([plan.out for plan in plans], out, regret, advance)
    print_report(report)
    if not is_complete:
        print("INCOMPLETE: some episodes failed or are unfinished. The same command continues them.")
        raise Exit(INCOMPLETE)


def _refuse(options: dict[str, Any], reason: str) -> None:
    if options:
        raise ValueError(f"{reason}: leave out --{min(options).replace('_', '-')}")


def _print_forecasts(plans: list[Plan], max_cost: float | None) -> None:
    rows = dict.fromkeys(plan.settings.name for plan in plans)
    found = {row: forecast_plans([plan for plan in plans if plan.settings.name == row]) for row in rows}
    by_model = {row: each.total for row, each in found.items()}
    assumptions = [assumption for each in found.values() for assumption in each.assumptions]
    print_forecasts("Model", by_model, assumptions, max_cost)


def run_and_report(cells: list[Any], out: Path, worker: Any, workers: int | None, ray: str | None = None) -> None:
    """Train the `cells` under `out`, and then write and print their report."""
    from sketchenv.studies.running import run_cells

    with progress(f"% trained, over {len(cells)} runs") as advance:
        folders = run_cells(cells, out, worker, workers, ray, advance)
    report_training(folders, out)


def report_training(folders: list[Path], out: Path | None = None, name: str = PAGE, evaluations_page: str = "") -> None:
    """Write the report on the training runs in these `folders`, as `write_training_report` does, and print it."""
    from sketchenv.studies.report import write_training_report

    with progress("runs tested") as advance:
        page, rows = write_training_report(folders, out, advance, name, evaluations_page)
    print_table(
        ("Task", "Run", "Seeds", "Test score", "95% over seeds", "Untrained", "Shortcut", "Help"), map(_row, rows)
    )
    if tests := [_test_row(row, test) for row in rows for test in row["comparisons"]]:
        print_table(("Task", "Run", "Against", "Difference", "p over tasks", "p over seeds"), tests)
    for row in rows:
        for remark in row["remarks"]:
            print(f"{row['name']}: {remark}")
    print(f"Wrote {page}")


def _test_row(row: dict[str, Any], test: dict[str, Any]) -> list[str]:
    p_values = ("" if test[key] is None else f"{test[key]:.2g}" for key in ("p_over_tasks", "p_over_seeds"))
    return [row["task"], row["name"], test["against"], f"{test['difference']:+z.3f}", *p_values]


def _row(row: dict[str, Any]) -> list[Any]:
    trained, untrained, shortcut = (
        f"{row[key]['mean']:.3f}" if row[key] else "" for key in ("trained", "untrained", "shortcut")
    )
    interval = "{low:.3f} to {high:.3f}".format_map(row["trained"]) if trained and len(row["seeds"]) > 1 else ""
    return [row["task"], row["name"], len(row["seeds"]), trained, interval, untrained, shortcut, "; ".join(row["help"])]
