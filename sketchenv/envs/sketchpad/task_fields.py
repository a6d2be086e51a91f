"""Reads the fields of a public task file. A `ValueError` names the field at fault."""

from collections.abc import Sequence
from typing import Any


def field(fields: dict[str, Any], name: str, kind: Any) -> Any:
    """The value of the field `name`, which must be of the type `kind`."""
    value = fields.get(name)
    if not isinstance(value, kind):
        raise ValueError(f"the field {name} is missing" if value is None else f"{name} cannot be {value!r:.40}")
    return value


def label_among(fields: dict[str, Any], answers: Sequence[str]) -> str:
    """The "label", in any case. For two answers, yes and true mean the first, no and false the second."""
    label = str(field(fields, "label", str | int)).strip().lower()
    if tuple(answers) in (("yes", "no"), ("true", "false")):
        if label in ("yes", "true", "1"):
            return answers[0]
        if label in ("no", "false", "0"):
            return answers[1]
    if label not in answers:
        raise ValueError(f"label must be one of {', '.join(answers)}, not {label!r:.40}")
    return label
