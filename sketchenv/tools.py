"""One declaration of a tool gives its schema, its prompt text, its validation and its array form."""

import functools
import json
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from typing_extensions import override

from sketchenv.util.text import encodable


class InvalidCall(Exception):
    """A mistake that costs the agent a step. The message is a sentence that it can act on."""


@dataclass(frozen=True)
class ToolCall:
    """A request to use a tool, as an agent made it. `step` takes one in place of an array, and checks it.

    Attributes:
        tool: The tool's name.
        arguments: Its arguments by name, as JSON values.
        error: Why a reply held no readable call. Such a `ToolCall` is refused, and costs a step too.
        stop: If true, the episode ends as it stands. This is for an agent that has no more moves.
    """

    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    error: str = ""
    stop: bool = False

    @override
    def __str__(self) -> str:
        if self.stop:
            return "(stop)"
        return self.error or json.dumps({"tool": self.tool, **self.arguments})


@dataclass(frozen=True)
class Argument:
    """One argument of a tool. Make it with `integer`, `scaled`, `points`, `choice` or `text`.

    Attributes:
        name: Its key in a call.
        description: What it means, in words for a model.
        expected: What a valid value is, in words.
        annotation: The pydantic type that checks a value.
        slots: Where its values go in an array action, after division by `high`.
        high: The value that stands for 1 in an array action.
        span: The least and the greatest value, if it is one integer or a choice's index.
        choices: The words that it may be.
        control: The input with which a person sets it on the play page, if not the one that its type suggests.
        decimals: If not 0, its numbers may be fractional, and those from an array action keep so many decimals.
    """

    name: str
    description: str
    expected: str
    annotation: Any
    slots: tuple[int, ...] = ()
    high: int = 1
    span: tuple[int, int] | None = None
    choices: tuple[str, ...] = ()
    control: str = ""
    decimals: int = 0

    @classmethod
    def integer(cls, name: str, description: str, low: int, high: int) -> "Argument":
        """An argument that is one integer from `low` to `high`, both included."""
        return cls(name, description, f"an integer from {low} to {high}", whole_number(low, high), span=(low, high))

    @classmethod
    def scaled(
        cls, name: str, description: str, high: int, slots: tuple[int, ...], control: str = "", decimals: int = 0
    ) -> "Argument":
        """An argument that is a list of integers from 0 to `high`, one for each of the `slots`.

        They stand for an array action's values from 0 to 1. With `decimals`, they may be fractional.
        """
        count, (number, noun) = len(slots), _number_up_to(high, decimals)
        expected = f"a list of {count} {noun}"
        return cls(name, description, expected, list_of(number, count, count), slots, high, None, (), control, decimals)

    @classmethod
    def points(cls, name: str, description: str, high: int, fewest: int, most: int, decimals: int = 0) -> "Argument":
        """An argument that is `fewest` to `most` points, each as `scaled` has one. It has no place in an array
        action."""
        number, noun = _number_up_to(high, decimals)
        expected = f"a list of {fewest} to {most:,} points, each [x, y] in {noun}"
        return cls(name, description, expected, list_of(list_of(number, 2, 2), fewest, most), decimals=decimals)

    @classmethod
    def choice(cls, name: str, description: str, choices: tuple[str, ...]) -> "Argument":
        """An argument that is one of the `choices`, in any case. In an array action it is the choice's index."""
        spellings = {choice.casefold(): choice for choice in choices}

        def in_any_case(value: Any) -> Any:
            return spellings.get(value.strip().casefold(), value) if isinstance(value, str) else value

        annotation: Any = Annotated[Literal[choices], BeforeValidator(in_any_case)]
        expected = "one of " + ", ".join(map(json.dumps, choices))
        return cls(name, description, expected, annotation, span=(0, len(choices) - 1), choices=choices)

    @classmethod
    def text(cls, name: str, description: str, longest: int) -> "Argument":
        """An argument that is text of 1 to `longest` characters. It has no place in an array action."""
        annotation = Annotated[str, Field(min_length=1, max_length=longest), BeforeValidator(_scalar_as_text)]
        return cls(name, description, f"text of 1 to {longest:,} characters", annotation)

    @functools.cached_property
    def adapter(self) -> TypeAdapter[Any]:
        """The pydantic validator of this argument's values."""
        return TypeAdapter(self.annotation)

    @functools.cached_property
    def is_text(self) -> bool:
        """Whether a value is a string: free text, or a choice."""
        return self.adapter.json_schema().get("type") == "string"

    def validate(self, value: Any) -> Any:
        """Return `value` as a plain Python value, or raise `InvalidCall`."""
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if self.slots and _looks_fractional(value):
            raise InvalidCall(f"{self._demand(value)} That looks like a scale of 0 to 1: multiply by {self.high}.")
        try:
            return self.adapter.validator.validate_python(value)
        except ValidationError as error:
            raise InvalidCall(self._demand(value) + _hidden_item(value, error)) from None

    def _demand(self, value: Any) -> str:
        return f'"{self.name}" must be {self.expected}, but it was {reprlib.repr(value)}.'


@dataclass(frozen=True)
class Tool:
    """Something that an agent can do. This declaration gives its JSON schema, prompt text, checks and array form.

    Attributes:
        name: What a call gives as its "tool".
        description: What the tool does, in words for a model.
        arguments: Its arguments, all of which a call must give.
        check: Gets the checked arguments by name, and raises `InvalidCall` for a bad combination.
    """

    name: str
    description: str
    arguments: tuple[Argument, ...] = ()
    check: Callable[[dict[str, Any]], None] | None = None

    def schema(self) -> dict[str, Any]:
        """The JSON schema of the arguments."""
        properties = {a.name: {"description": a.description, **a.adapter.json_schema()} for a in self.arguments}
        return {
            "type": "object",
            "properties": properties,
            "required": [*properties],
            "additionalProperties": False,
        }

    def prompt(self) -> str:
        """The tool, described for a model that answers in text."""
        return self._prompt

    @functools.cached_property
    def _prompt(self) -> str:
        template = ", ".join([f'"tool": "{self.name}"', *(f'"{a.name}": ...' for a in self.arguments)])
        lines = (f"- {a.name}: {a.description} ({a.expected})" for a in self.arguments)
        return "\n".join([f"{self.name}: {self.description}", f"{{{template}}}", *lines])

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return a call's `arguments` as plain values by name, or raise `InvalidCall`."""
        if not isinstance(arguments, Mapping):
            raise InvalidCall(f"The arguments of {self.name} must be an object, not {reprlib.repr(arguments)}.")
        names = [argument.name for argument in self.arguments]
        if arguments.keys() != set(names):
            takes = ", ".join(map(json.dumps, names)) or "no arguments"
            raise InvalidCall(f"{self.name} takes {takes}, but {' and '.join(_name_problems(names, arguments))}.")
        values = {argument.name: argument.validate(arguments[argument.name]) for argument in self.arguments}
        if self.check:
            self.check(values)
        return values

    def to_array(self, values: Mapping[str, Any], size: int) -> np.ndarray:
        """The array action, float32 (size,), for checked `values`.

        An integer stands as itself, and a choice as its index.
        """
        numbers = [0.0] * size  # on so few, a list is several times quicker than an array
        for argument, slots in self._layout(size):
            value = values[argument.name]
            if argument.slots:
                for place, slot in enumerate(slots):
                    numbers[slot] = value[place] / argument.high
            else:
                numbers[slots[0]] = argument.choices.index(value) if argument.choices else value / argument.high
        return np.array(numbers, np.float32)

    def from_array(self, array: np.ndarray) -> ToolCall:
        """The call nearest to an `array` action."""
        values = np.ravel(array).astype(np.float64)
        shares = values.clip(0, 1).tolist()
        arguments: dict[str, Any] = {}
        for argument, slots in self._layout(len(values)):
            if argument.slots:
                arguments[argument.name] = [rounded(shares[slot] * argument.high, argument.decimals) for slot in slots]
            else:
                number = round(float(np.clip(values[slots[0]], *argument.span or (0, 0))))
                arguments[argument.name] = argument.choices[number] if argument.choices else number
        return ToolCall(self.name, arguments)

    def _layout(self, size: int) -> Iterator[tuple[Argument, tuple[int, ...]]]:
        """Each argument's places in an array action. Those that name none take the free ones, in order."""
        free = [slot for slot in range(size) if slot not in self._named_slots]
        for argument in self.arguments:
            if not argument.slots and not (argument.span and free):
                raise TypeError(
                    f"the argument {argument.name} of {self.name} has no place in an action of {size} values: "
                    "override the env's _call to play this tool"
                )
            yield argument, argument.slots or (free.pop(0),)

    @functools.cached_property
    def _named_slots(self) -> frozenset[int]:
        return frozenset(slot for argument in self.arguments for slot in argument.slots)


def check_call(call: ToolCall, tools: Sequence[Tool]) -> tuple[Tool, dict[str, Any]]:
    """The tool that a call names, and its arguments as plain values. Raises `InvalidCall`."""
    if call.error:
        raise InvalidCall(call.error)
    for tool in tools:
        if tool.name == call.tool:
            return tool, tool.validate(call.arguments)
    names = ", ".join(tool.name for tool in tools)
    raise InvalidCall(f"There is no tool named {str(call.tool)[:40]!r}. Use one of: {names}.")


def describe_tools(tools: Sequence[Tool]) -> str:
    """The `prompt` of each tool, which is what `$tools` stands for in a system prompt."""
    return "\n\n".join(tool.prompt() for tool in tools)


def whole_number(low: int, high: int) -> Any:
    """The pydantic type of an integer from `low` to `high`. It takes 5, 5.0 and "5", but not 5.5 or true."""
    return Annotated[int, Field(ge=low, le=high), BeforeValidator(_without_bool)]


def list_of(item: Any, fewest: int, most: int) -> Any:
    """The pydantic type of a list of `fewest` to `most` values of the type `item`."""
    return Annotated[list[item], Field(min_length=fewest, max_length=most)]


def rounded(number: float, decimals: int) -> float:
    """A `number` to so many `decimals`. It is an int if it can be, which is shorter to write."""
    if not decimals:
        return round(number)
    near = round(number, decimals)
    return int(near) if near == int(near) else near


def _number_up_to(high: int, decimals: int) -> tuple[Any, str]:
    """A pydantic type, and its name in the plural."""
    if not decimals:
        return whole_number(0, high), f"integers from 0 to {high}"
    number = Annotated[float, Field(ge=0, le=high, allow_inf_nan=False), BeforeValidator(_without_bool)]
    return number, f"numbers from 0 to {high}, which may have decimals"


def _hidden_item(value: Any, error: ValidationError) -> str:
    """Names the bad item of a list that is too long to quote whole."""
    place = error.errors()[0]["loc"]
    if not (place and isinstance(place[0], int) and isinstance(value, list) and len(value) > reprlib.aRepr.maxlist):
        return ""
    return f" Item {place[0] + 1} is {reprlib.repr(value[place[0]])}."


def _scalar_as_text(value: Any) -> Any:
    return encodable(str(value)) if isinstance(value, str | int | float) else value


def _without_bool(value: Any) -> Any:
    return None if isinstance(value, bool) else value


def _looks_fractional(value: Any) -> bool:
    """True of [0.2, 0.9] and [1.0, 1.0], which read as integers would be near zero."""
    if not isinstance(value, (list, tuple)):
        return False
    try:
        if not (value and max(map(float, value)) <= 1):
            return False
    except (TypeError, ValueError, OverflowError):
        return False
    return any(float(item) > 0 and "." in str(item) for item in value)


def _name_problems(names: list[str], arguments: Mapping[str, Any]) -> Iterator[str]:
    if missing := [name for name in names if name not in arguments]:
        yield f"the call lacks {', '.join(map(json.dumps, missing))}"
    if unknown := [name for name in arguments if name not in names]:
        yield f"the call has the unknown {reprlib.repr(unknown).removeprefix('[').removesuffix(']')}"
