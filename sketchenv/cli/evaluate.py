"""`sketchenv eval`."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from sketchenv import evaluation
from sketchenv.cli.display import progress
from sketchenv.cli.options import (
    AgentSet,
    ApiKeyEnv,
    Assignments,
    BaseUrl,
    Chat,
    DryRun,
    MaxCalls,
    MaxCost,
    Price,
    Ray,
    Set,
    given,
    merged,
    parse_assignments,
)
from sketchenv.cli.summaries import print_forecasts, print_summary
from sketchenv.evaluation.agent_names import USAGE, Method

INCOMPLETE = 3


def _for_models(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="Models", **settings)


def evaluate(
    target: Annotated[str, Argument(metavar="SUITE_OR_ID", help="See `sketchenv list`. Commas join several.")],
    agent: Annotated[str, Option(help=USAGE)],
    out: Annotated[
        Path | None, Option(help="The run's folder, which all but a dry run need. The same command continues it.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Tasks of each env.")] = None,
    repeats: Annotated[int, Option(min=1, help="Episodes of each task, for pass@k. It can be raised later.")] = 1,
    options: Set = None,
    agent_set: AgentSet = None,
    seed: Annotated[int, Option(help="For agents that draw random numbers.")] = 0,
    concurrency: Annotated[int | None, Option(min=1, help="Episodes at once: 16 for a model, else the cores.")] = None,
    ray: Ray = None,
    chat: Chat = None,
    method: Annotated[Method, _for_models("How it reasons.")] = "interleaved",
    sketches: Annotated[
        Literal["shown", "given", "blank", "none"] | None,
        _for_models("given adds a standard sketch; blank and none hide those that it draws."),
    ] = None,
    width: Annotated[int | None, _for_models("Search: moves proposed at each turn. Default: 3.")] = None,
    depth: Annotated[int | None, _for_models("Search: turns that use it. Default: 10.")] = None,
    rollout: Annotated[int | None, _for_models("Search: turns played on after a proposal. Default: 10.")] = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    price: Price = None,
    dry_run: DryRun = False,
    max_tokens: Annotated[int | None, _for_models("The longest reply.", min=1)] = None,
    temperature: Annotated[float | None, _for_models("Sent only if given.", min=0)] = None,
    extra: Annotated[Assignments, _for_models("Another field for each request.", metavar="KEY=VALUE")] = None,
    timeout: Annotated[
        float | None, _for_models("Seconds for a call. Default: 3,600, or 600 of silence.", min=0.01)
    ] = None,
    retries: Annotated[int | None, _for_models("Further attempts after a failure. Default: 8.", min=0)] = None,
    no_prompt_cache: Annotated[
        bool, Option("--no-prompt-cache", help="Turn the provider's prompt cache off.", rich_help_panel="Models")
    ] = False,
) -> None:
    """Evaluate an agent. Exits with 3 if any episode failed or is unfinished."""
    if method != "search" and given(width=width, depth=depth, rollout=rollout):
        raise ValueError("--width, --depth and --rollout go with --method search")
    connection = given(base_url=base_url, api_key_env=api_key_env, timeout=timeout, retries=retries)
    sampling = given(max_tokens=max_tokens, temperature=temperature, extra=parse_assignments(extra) or None)
    settings: dict[str, Any] = {
        "limit": limit,
        "repeats": repeats,
        "options": parse_assignments(options),
        "agent_options": merged(parse_assignments(agent_set), given(width=width, depth=depth, rollout=rollout)),
        "chat": merged(parse_assignments(chat, read_files=True), given(sketches=sketches)),
        "method": method,
        "model": connection | sampling | ({"prompt_cache": False} if no_prompt_cache else {}),
        "seed": seed,
        "price": price,
    }
    if dry_run:
        found = evaluation.forecast(target, agent, out, **settings)
        print_forecasts("Env", found.envs, found.assumptions, max_cost)
        return
    if out is None:
        raise ValueError("--out is missing: name a folder for the run")
    with progress("steps") as advance:
        limits: dict[str, Any] = {"concurrency": concurrency, "max_calls": max_calls, "max_cost": max_cost}
        summary = evaluation.evaluate(target, agent, out, ray=ray, on_progress=advance, **limits, **settings)
    print_summary(summary)
    total = summary["all"]
    if total["finished"] < total["episodes"]:
        print(f"INCOMPLETE: {total['failed']} failed and {total['unfinished']} unfinished episodes are not in these")
        capped = total["unfinished"] and given(max_calls=max_calls, max_cost=max_cost)
        print(f"means. Run the command again{' with a higher cap' if capped else ''} to continue them.")
        raise Exit(INCOMPLETE)
    print(f"Wrote {out / 'summary.json'}. For pictures, run: {_report_command(out, summary['envs'])}")


def _report_command(out: Path, env_ids: Iterable[str]) -> str:
    own_modules = dict.fromkeys(env_id.partition(":")[0] for env_id in env_ids if ":" in env_id)
    imports = [word for module in own_modules for word in ("--import", module)]
    return shlex.join(["sketchenv", "report", str(out), *imports])
