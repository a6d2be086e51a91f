"""Options that several commands share."""

import importlib
import json
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand
from typing_extensions import override

from sketchenv.core.rewards import REWARD_OPTIONS
from sketchenv.core.task_files import read_if_named
from sketchenv.evaluation.report.gathering import RegretSteps

Assignments = list[str] | None
Set = Annotated[Assignments, Option("--set", metavar="KEY=VALUE", help="An option for gym.make. Repeatable.")]
Chat = Annotated[
    Assignments,
    Option(metavar="KEY=VALUE", help="An option for ChatWrapper, such as history=3 or system_prompt=@FILE."),
]
AgentSet = Annotated[Assignments, Option(metavar="KEY=VALUE", help="An option for the agent's class.")]
Hyper = Annotated[Assignments, Option(metavar="KEY=VALUE", help="A hyperparameter. Repeatable.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="A running Ray cluster, in place of this machine's cores.")]
Workers = Annotated[int | None, Option(min=1, help="Runs that train at once. Default: one for each core.")]
Threads = Annotated[int, Option(min=1, help="For each run. Another number rounds otherwise, and gives another curve.")]
Device = Annotated[str, Option(help="cpu or cuda.")]
MaxCalls = Annotated[
    int | None, Option(min=0, help="Stop after this many billed requests in all.", rich_help_panel="Models")
]
MaxCost = Annotated[
    float | None, Option(min=0, metavar="DOLLARS", help="Stop short of this cost in all.", rich_help_panel="Models")
]
Price = Annotated[
    str | None,
    Option(metavar="IN,OUT", help="Dollars for a million tokens. Default: the listed price.", rich_help_panel="Models"),
]
Regret = Annotated[
    RegretSteps,
    Option(help="The steps whose regret the report gives. sample: 12 of a painting's, and all of any other episode's."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Estimate calls, tokens and dollars, and call nobody.", rich_help_panel="Models")
]


def _import_each(modules: list[str] | None) -> list[str]:
    return [importlib.import_module(module).__name__ for module in modules or ()]


Import = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", callback=_import_each, help="A module that registers an env of your own."),
]
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def parse_assignments(assignments: Assignments, read_files: bool = False) -> dict[str, Any]:
    """The options that KEY=VALUE `assignments` give.

    Values are JSON where they can be, and otherwise text. With `read_files`, @FILE is that file's text.
    """
    parsed: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise ValueError(f"expected KEY=VALUE, got {assignment!r}")
        value = read_if_named(text) if read_files and text.startswith("@") else _value(text)
        parsed = merged(parsed, {key: value})
    return parsed


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return _PYTHON_WORDS.get(text, text)


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Two sets of options, which must not contradict each other."""
    if clashes := [name for name in first.keys() & second.keys() if first[name] != second[name]]:
        raise ValueError(f"{min(clashes)} is given twice, with different values")
    return first | second


class StrictCommand(TyperCommand):
    """Refuses an option that is given twice with different values, where Click would silently take the last."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [option for option in self.params if option.param_type_name == "option" and not option.multiple]
        named = {
            flag: option.name for option in single for flag in option.opts if not getattr(option, "is_flag", False)
        }
        values: dict[str | None, str] = {}
        for word, following in zip(args, [*args[1:], ""], strict=False):
            flag, equals, attached = word.partition("=")
            value = attached if equals else following
            if flag in named and values.setdefault(named[flag], value) != value:
                raise ValueError(f"{flag} is given twice, with different values")
        return super().parse_args(ctx, args)


def given(**options: Any) -> dict[str, Any]:
    """Those `options` that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def same_task_flags(options: Assignments) -> list[str]:
    """The `--set` flags of a training command that a test of its result must repeat."""
    left_out = {*REWARD_OPTIONS, "split", "render_mode", "judge_url"}  # a judge's address may hold a password
    return [word for each in options or () if each.partition("=")[0] not in left_out for word in ("--set", each)]
