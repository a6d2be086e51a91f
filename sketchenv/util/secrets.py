"""Keeps credentials out of the settings that are stored and shown."""

import re
from typing import Any

HIDDEN = "(hidden)"
_SECRET_NAME = re.compile(
    r"(?:api.?key|(?:access|auth|api|hf|bearer).?token|\Atoken|secret|password|authorization)\Z", re.I
)
_URL = re.compile(r"(?P<scheme>https?://)(?:[^/\s]*@)?(?P<place>[^?#\s]*)(?:[?#]\S*)?", re.IGNORECASE)


def without_credentials(value: Any) -> Any:
    """A copy of a JSON value in which URLs lack passwords and queries, and options named like keys are hidden."""
    if isinstance(value, dict):
        return {
            name: HIDDEN if _SECRET_NAME.search(str(name)) and isinstance(item, str) else without_credentials(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [without_credentials(item) for item in value]
    if isinstance(value, str) and (url := _URL.fullmatch(value)):
        return url["scheme"] + url["place"]
    return value
