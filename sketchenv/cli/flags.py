"""Gives a command a flag for each option of a model, with the option's own type and help."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

from typer import Option

from sketchenv.cli.options import Assignments, given, parse_assignments
from sketchenv.util.options import Options


class Flags(NamedTuple):
    """Marks a parameter that stands for a `model`'s flags. It gets those that were given, as a dict."""

    model: type[Options]
    panel: str | None = None  # the heading in --help

    def parameters(self) -> Iterator[inspect.Parameter]:
        """Yield what Typer takes for each flag. An option that is a dict is given as KEY=VALUE."""
        types = typing.get_type_hints(self.model)
        for name, field in self.model.model_fields.items():
            is_dict = isinstance(field.default, dict)
            default = "" if is_dict or field.default is None else f" Default: {field.default}."
            help_text, metavar = f"{field.description}{default}", "KEY=VALUE" if is_dict else None
            flag = Option(help=help_text, metavar=metavar, rich_help_panel=self.panel)
            kind = Assignments if is_dict else types[name] | None
            annotation: Any = Annotated[kind, flag]
            yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def take(self, values: dict[str, Any]) -> dict[str, Any]:
        """Remove these flags from a command's `values`. Returns those that were given, once they are checked."""
        options = {}
        for name, field in self.model.model_fields.items():
            value = values.pop(name)
            options[name] = (parse_assignments(value) or None) if isinstance(field.default, dict) else value
        self.model.read(given(**options))
        return given(**options)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The `command`, with flags in place of each parameter that is annotated with `Flags`."""
    groups: dict[str, Flags] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(mark := typing.get_args(parameter.annotation)[-1], Flags):
            groups[name] = mark
        parameters += groups[name].parameters() if name in groups else [parameter]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        taken = {name: flags.take(values) for name, flags in groups.items()}
        command(**values, **taken)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
