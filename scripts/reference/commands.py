"""docs/commands.md: every command and its options, as `--help` gives them."""

import typing

import typer
from layout import link, one_line, table

from sketchenv.cli import app

INTRODUCTION = """# Commands

`sketchenv COMMAND --help` prints the same. `python -m sketchenv` stands for `sketchenv`, and `--version` prints the
release. In `KEY=VALUE`, the value is read as JSON if it can be, and otherwise as text."""


def page():
    commands = typer.main.get_command(app).commands
    yield INTRODUCTION
    yield table(["Command", "Does"], [(link(name), each.help.partition(". ")[0]) for name, each in commands.items()])
    for name, command in commands.items():
        yield f"## {name}"
        yield one_line(command.help)
        types = typing.get_type_hints(command.callback)
        yield table(["Argument", "Default", "Meaning"], [_row(each, types[each.name]) for each in command.params])


def _choices(annotation):
    """The values of a Literal, also of one that is optional."""
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def _row(parameter, annotation):
    assert parameter.help, f"{parameter.name} has no help"
    if parameter.param_type_name == "argument":
        name = f"`{parameter.metavar or parameter.name.upper()}`"
    else:
        value = f" {parameter.metavar}" if parameter.metavar else ""
        name = ", ".join(f"`{flag}{value}`" for flag in [*parameter.opts, *parameter.secondary_opts])
    choices = ", ".join(f"`{choice}`" for choice in _choices(annotation))
    meaning = f"{parameter.help} One of {choices}." if choices else parameter.help
    if parameter.required:
        return name, "required", meaning
    has_default = parameter.default not in (None, "") and parameter.default is not False
    return name, f"`{parameter.default}`" if has_default else "", meaning
