from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from sketchenv import evaluation
from sketchenv.cli.display import print_table, progress
from sketchenv.cli.options import (
    AgentSet,
    ApiKeyEnv,
    Assignments,
    BaseUrl,
    Chat,
    MaxCost,
    Price,
    Ray,
    Set,
    given,
    merged,
    parse_assignments,
)
from sketchenv.evaluation.agent_names import USAGE
from sketchenv.evaluation.figures import in_dollars, label
from sketchenv.evaluation.results import remarks
from sketchenv.records.episode import ENDINGS

INCOMPLETE = 3
MOST_COLUMNS = 8  # envs that fit side by side


def _for_models(text: str, **settings: Any) -> Any:
    return Option(help=text, rich_help_panel="Models", **settings)


def evaluate(
    target: Annotated[str, Argument(metavar="SUITE_OR_ID", help="See `sketchenv list`. Commas join several.")],
    agent: Annotated[str, Option(help=USAGE)],
    out: Annotated[Path, Option(help="The run's folder. The same command continues it.")],
    limit: Annotated[int | None, Option(min=1, help="Tasks of each env.")] = None,
    repeats: Annotated[int, Option(min=1, help="Episodes of each task, for pass@k. It can be raised later.")] = 1,
    options: Set = None,
    agent_set: AgentSet = None,
    seed: Annotated[int, Option(help="For agents that draw random numbers.")] = 0,
    concurrency: Annotated[int | None, Option(min=1, help="Episodes at once: 16 for a model, else the cores.")] = None,
    ray: Ray = None,
    chat: Chat = None,
    method: Annotated[
        Literal["cot", "vot", "executor", "interleaved", "search"], _for_models("How it reasons.")
    ] = "interleaved",
    sketches: Annotated[
        Literal["shown", "given", "blank", "none"] | None,
        _for_models("given adds a standard sketch; blank and none hide those that it draws."),
    ] = None,
    width: Annotated[int | None, _for_models("Search: moves proposed at each turn. Default: 3.")] = None,
    depth: Annotated[int | None, _for_models("Search: turns that use it. Default: 10.")] = None,
    rollout: Annotated[int | None, _for_models("Search: turns played on after a proposal. Default: 10.")] = None,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    max_calls: Annotated[int | None, _for_models("Stop after this many billed requests in all.", min=0)] = None,
    max_cost: MaxCost = None,
    price: Price = None,
    max_tokens: Annotated[int | None, _for_models("The longest reply.", min=1)] = None,
    temperature: Annotated[float | None, _for_models("Sent only if given.", min=0)] = None,
    extra: Annotated[Assignments, _for_models("Another field for each request.", metavar="KEY=VALUE")] = None,
    timeout: Annotated[float | None, _for_models("Seconds to wait for an answer. Default: 600.", min=0.01)] = None,
    retries: Annotated[int | None, _for_models("Further attempts after a failure. Default: 8.", min=0)] = None,
) -> None:
    """Evaluate an agent. Exits with 3 if any episode failed or is unfinished."""
    if method != "search" and given(width=width, depth=depth, rollout=rollout):
        raise ValueError("--width, --depth and --rollout go with --method search")
    connection = given(base_url=base_url, api_key_env=api_key_env, timeout=timeout, retries=retries)
    sampling = given(max_tokens=max_tokens, temperature=temperature, extra=parse_assignments(extra) or None)
    with progress("steps") as advance:
        summary = evaluation.evaluate(
            target,
            agent,
            out,
            limit=limit,
            repeats=repeats,
            options=parse_assignments(options),
            agent_options=merged(parse_assignments(agent_set), given(width=width, depth=depth, rollout=rollout)),
            chat=merged(parse_assignments(chat, read_files=True), given(sketches=sketches)),
            method=method,
            model=connection | sampling,
            seed=seed,
            concurrency=concurrency,
            max_calls=max_calls,
            max_cost=max_cost,
            price=price,
            ray=ray,
            on_progress=advance,
        )
    print_summary(summary)
    total = summary["all"]
    if total["finished"] < total["episodes"]:
        print(f"INCOMPLETE: {total['failed']} failed and {total['unfinished']} unfinished episodes are not in these")
        print("means. Run the command again to continue them.")
        raise Exit(INCOMPLETE)
    print(f"Wrote {out / 'summary.json'}. For pictures, run: sketchenv report {out}")


def print_summary(summary: dict[str, Any]) -> None:
    mark = " (privileged: it looks ahead)" if summary["method"] == "search" else " (privileged)" * summary["privileged"]
    print(summary["agent"] + mark + ": means, with 95% confidence intervals")
    groups = summary["envs"] | ({"all": summary["all"]} if len(summary["envs"]) > 1 else {})
    if len(summary["envs"]) <= MOST_COLUMNS:
        _print_every_figure(groups, summary["all"])
    if len(summary["envs"]) > MOST_COLUMNS or any(len(group.get("levels", ())) > 1 for group in groups.values()):
        _print_by_level(groups)
    spent = (
        "{calls:,} model calls, {input_tokens:,} tokens in and {output_tokens:,} out, {seconds:,.0f} s of agent time"
    )
    print(spent.format_map(summary["all"]))
    if summary["all"]["cost"] is None:
        print("The cost is unknown. To price these tokens, run the command again with --price IN,OUT.")
    elif summary["all"]["cost"]:
        print(f"Cost: {in_dollars(summary['all']['cost'])} ({summary['price']})")
    for remark in remarks(summary["all"]) + summary["notes"]:
        print(f"NOTE: {remark}")


def _print_every_figure(groups: dict[str, Any], total: dict[str, Any]) -> None:
    """One column an env."""
    names = {name: None for group in groups.values() for name in group["figures"]}
    endings = [name for name in ENDINGS if total["endings"][name]]
    rows = [
        ["Level", *(", ".join(group.get("levels", ())) or "-" for group in groups.values())],
        ["Finished", *(f"{group['finished']} of {group['episodes']}" for group in groups.values())],
        ["Failed", *(group["failed"] for group in groups.values())],
        *([f"Ending: {name}", *(group["endings"][name] for group in groups.values())] for name in endings),
        *([label(name), *(_cell(group["figures"].get(name)) for group in groups.values())] for name in names),
    ]
    print_table(["", *groups], rows)


def _print_by_level(groups: dict[str, Any]) -> None:
    """One row for each level of each env."""
    rows = []
    for name, group in groups.items():
        for level, part in (group.get("levels") or {"-": group}).items():
            figures = (_cell(part["figures"].get(figure)) for figure in ("score", "invalid"))
            rows.append([name, level, f"{part['finished']} of {part['episodes']}", part["failed"], *figures])
    print_table(["", "Level", "Finished", "Failed", label("score"), label("invalid")], rows)


def _cell(figure: dict[str, Any] | None) -> str:
    if figure is None:
        return "-"
    return ("{mean:.3f}" if figure["low"] is None else "{mean:.3f} [{low:.3f}, {high:.3f}]").format_map(figure)
