"""`sketchenv study`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sketchenv.cli.display import progress
from sketchenv.cli.evaluate import INCOMPLETE
from sketchenv.cli.options import Device, Import, MaxCalls, MaxCost, Price, Ray, Regret, Threads, Workers, given
from sketchenv.cli.summaries import print_dry_run, print_forecasts, print_report
from sketchenv.cli.train import run_and_report
from sketchenv.evaluation.caps import Caps
from sketchenv.evaluation.forecasts import forecast_by_name
from sketchenv.evaluation.report import make_report
from sketchenv.studies.evaluating import play_study
from sketchenv.studies.files import evaluates_models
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
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the file, and count what is left: runs, or calls, tokens and dollars.")
    ] = False,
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
    if not evaluates_models(file):
        caps = given(max_cost=max_cost, max_calls=max_calls, price=price)
        _refuse(caps | given(limit=limit, repeats=repeats, concurrency=concurrency), f"{file} has no models")
        require_training()
        from sketchenv.studies.grid import read_study
        from sketchenv.studies.running import Worker

        if dry_run:
            print_dry_run(read_study(file), out, device, ray)
        else:
            run_and_report(read_study(file), out, Worker(device, threads, modules or ()), workers, ray)
        return
    for_training = given(workers=workers, threads=None if threads == 1 else threads)
    _refuse(for_training | given(device=None if device == "cpu" else device), f"{file} trains nothing")
    plans = plan_study(file, out, price, **given(limit=limit, repeats=repeats))
    if dry_run:
        print_forecasts("Model", forecast_by_name(plans, concurrency), max_cost)
        return
    with progress("steps") as advance:
        is_complete = play_study(plans, out, Caps(max_calls, max_cost), concurrency, ray, advance)
    with progress("episodes in the report") as advance:
        report = make_report([plan.out for plan in plans], out, regret, advance)
    print_report(report)
    if not is_complete:
        but = ", except those of replaced ids" if any(plan.settings.replaced_ids for plan in plans) else ""
        print(f"INCOMPLETE: some episodes failed or are unfinished. The same command continues them{but}.")
        raise Exit(INCOMPLETE)


def _refuse(options: dict[str, Any], reason: str) -> None:
    if options:
        raise ValueError(f"{reason}: leave out --{min(options).replace('_', '-')}")
