"""A set of options is declared once, as a model. Its checks, its docs and what a server accepts all come from that."""

import numbers
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticKnownError

ENDS = ("ge", "gt", "le", "lt")
SPANS = {
    ("ge",): "of at least {ge}",
    ("gt",): "above {gt}",
    ("ge", "le"): "from {ge} to {le}",
    ("gt", "lt"): "between {gt} and {lt}",
}


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _whole(value: Any) -> int:
    if not _is_whole(value):
        raise PydanticKnownError("int_type")
    return int(value)


Whole = Annotated[int, BeforeValidator(_whole)]  # NumPy's too, but not 2.0, "2" or True


class Served(NamedTuple):
    """Marks an option that a server's client may set, as in `Annotated[int, Served()]`.

    Such an option must name no file, module or model, and must not let a client spend much time or memory.

    Attributes:
        narrowed: The type that a client's value must have, if that is narrower than the option's own.
    """

    narrowed: Any = None


class UnknownOption(TypeError, ValueError):
    """A name that is no option. In a call that is a wrong keyword, and in a file or a command a wrong value."""


class Options(BaseModel):
    """The base of a set of options. Each is a typed field, with a default and a docstring under it."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, arbitrary_types_allowed=True, defer_build=True
    )
    option_noun: ClassVar[str] = "option"  # what an error calls one of them

    @classmethod
    def check_names(cls, given: Iterable[str], others: Iterable[str] = ()) -> None:
        """Raise `UnknownOption` unless each name is an option's. It lists all that are, with these `others`."""
        if unknown := {*given} - cls.model_fields.keys():
            noun, known = cls.option_noun, ", ".join(sorted({*cls.model_fields, *others} - cls.unlisted()))
            raise UnknownOption(f"there is no {noun} {min(unknown)}; the {noun}s are {known}")

    @classmethod
    def read(cls, given: Mapping[str, Any], others: Iterable[str] = ()) -> Self:
        """The checked options. Raises a ValueError that names a bad one, or as `check_names` does."""
        cls.check_names(given, others)
        is_unset = {name for name in given if given[name] is None and cls.model_fields[name].default is False}
        given = {name: value for name, value in given.items() if name not in is_unset}
        try:
            return cls(**given)
        except ValidationError as errors:
            error = errors.errors()[0]
            own_words = str(error.get("ctx", {}).get("error", ""))  # from a validator of the model's
            name = str(error["loc"][0]) if error["loc"] else ""
            raise ValueError(own_words or _refusal(name, cls.model_fields[name], given[name], error["msg"])) from None

    @classmethod
    def unlisted(cls) -> set[str]:
        """The fields that are not for users, which `exclude=True` marks."""
        return {name for name, field in cls.model_fields.items() if field.exclude}

    @classmethod
    def served(cls) -> dict[str, Any]:
        """The type of each option that is marked as `Served`, by name."""
        return {
            name: mark.narrowed or field.rebuild_annotation()
            for name, field in cls.model_fields.items()
            for mark in field.metadata
            if isinstance(mark, Served)
        }


def problems_of(error: ValidationError) -> str:
    """What pydantic found wrong, in one line: each key with its problem."""
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"])).removesuffix(".[key]")
        problems.append(f"{place}: {problem['msg'].removeprefix('Value error, ')}")
    return "; ".join(problems)


def _refusal(name: str, field: FieldInfo, value: Any, reason: str) -> str:
    """Says what the option takes, where that is a choice or a range. Otherwise it gives pydantic's `reason`."""
    kinds = (field.annotation, *typing.get_args(field.annotation))
    choices = [choice for kind in kinds if typing.get_origin(kind) is Literal for choice in typing.get_args(kind)]
    if choices:
        return f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}"
    limits = {end: getattr(mark, end) for mark in field.metadata for end in ENDS if hasattr(mark, end)}
    span = SPANS.get(tuple(sorted(limits)))
    if span is None:
        return f"{name} cannot be {value!r}: {reason}"
    return f"{name} must be a {'number' if float in kinds else 'whole number'} {span.format(**limits)}, not {value!r}"


def check_count(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int, or raise a ValueError unless it is a whole number from `low` to `high`."""
    if not _is_whole(value) or value < low or (high is not None and value > high):
        limits = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Raise a ValueError that lists the `choices`, unless `value` is one of them."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
