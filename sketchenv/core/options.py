"""Finds an env's options, which are the keywords of its constructor and of its bases' constructors."""

import inspect
from typing import NamedTuple

# A subclass passes these to its base, so they are not the user's to set.
SET_BY_SUBCLASSES = frozenset(
    {"shape", "action_space", "budgets", "levels", "mixture", "moves", "test_tasks", "own_tasks", "settings", "on_tool"}
)


class Option(NamedTuple):
    """A keyword that `gym.make` takes for an env, and the class whose constructor reads it."""

    parameter: inspect.Parameter
    owner: type


def options_of(env_class: type) -> dict[str, Option]:
    """The options of an env's class by name, with its own first."""
    options: dict[str, Option] = {}
    for owner in env_class.__mro__:
        if "__init__" not in vars(owner):
            continue
        _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
        for parameter in parameters:
            is_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if is_keyword and parameter.name not in SET_BY_SUBCLASSES:
                options.setdefault(parameter.name, Option(parameter, owner))
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            break  # it passes no option on to its base
    return options
