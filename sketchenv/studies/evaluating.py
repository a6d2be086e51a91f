"""Plays a study's evaluations one after another, under caps on all of them together."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sketchenv.evaluation.caps import Caps, spending_of
from sketchenv.evaluation.plans import RunPlan
from sketchenv.evaluation.results import read_results, write_results
from sketchenv.evaluation.runner import AT_THE_CAP, play_plan
from sketchenv.models import ProviderRefusal, connect, is_model
from sketchenv.runs.folder import RunFolder, runs_in
from sketchenv.runs.workers import check_ray_address
from sketchenv.util.progress import Progress

log = logging.getLogger("sketchenv")


def play_study(
    plans: Sequence[RunPlan], out: Path, caps: Caps, concurrency: int | None, ray: str | None, on_progress: Progress
) -> bool:
    """Play what is left of each plan, and return whether every episode is finished.

    A model that its provider refuses does not hold up the others.
    """
    _check(plans, out, caps)
    check_ray_address(ray)
    total = sum(plan.total_steps() for plan in plans)
    refused: set[str] = set()
    caps_reached: set[str] = set()
    is_complete = True
    with RunFolder(out).lock():
        spent = {path: spending_of(RunFolder(path)) for path in runs_in(out)}  # also by runs that the file has dropped
        for plan in plans:
            if plan.settings.name in refused:
                with RunFolder(plan.out).claim(plan.settings):  # so that the report knows what the model lacks
                    continue
            elsewhere = [spending for path, spending in spent.items() if path != plan.out]
            own_caps = caps._replace(elsewhere=elsewhere) if plan.calls_models else Caps()
            try:
                summary, cap = play_plan(plan, concurrency, own_caps, ray, lambda steps, _: on_progress(steps, total))
                is_complete &= summary["all"]["finished"] == summary["all"]["episodes"]
                caps_reached.add(cap)
            except ProviderRefusal as error:
                _pass_over(plan, error)
                refused.add(plan.settings.name)
            spent[plan.out] = spending_of(RunFolder(plan.out))
    for cap in sorted(caps_reached & AT_THE_CAP.keys()):
        log.warning(AT_THE_CAP[cap])
    return is_complete and not refused


def _pass_over(plan: RunPlan, error: ProviderRefusal) -> None:
    """The next episode counts as failed, so that the report gives the cause."""
    log.warning("%s is passed over. %s", plan.settings.name, error)
    folder = RunFolder(plan.out)
    if result := next((result for result, _ in read_results(folder) if not result.figures), None):
        folder.set_failure(result.key, f"{type(error).__name__}: {error}")
        write_results(folder)


def _check(plans: Sequence[RunPlan], out: Path, caps: Caps) -> None:
    """So that a missing key or price does not show only after the first model has been paid for."""
    if RunFolder(out).is_run:
        raise ValueError(f"{out} holds a single run. Use another --out")
    for plan in plans:
        try:
            if plan.calls_models:
                caps.check(plan)
            plan.check_ready()
            agent = plan.settings.agent
            if is_model(agent) and not agent.startswith("transformers:"):  # that loads weights
                connect(agent, **plan.connection)
        except ValueError as error:
            raise ValueError(f"{plan.settings.name}: {error}") from error
