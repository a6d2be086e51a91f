"""Whether a command may continue what a folder holds. Runs, datasets, training and fine-tuning all ask this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sketchenv.util.secrets import without_credentials


class RunError(ValueError):
    """A folder cannot be used for this run."""


def require_same_settings(
    folder: Path, stored: Mapping[str, Any], given: Mapping[str, Any], conflicts: Sequence[str] = ()
) -> None:
    """Raise if a stored setting has another value now, or if the caller has found other `conflicts`.

    Credentials are not compared, and neither is a setting that the release which made the folder did not store.
    """
    before, now = without_credentials(dict(stored)), without_credentials(dict(given))
    changed = [name for name in before if before[name] != now.get(name)]
    reasons = [*(_describe_change(name, before[name], now.get(name)) for name in changed), *conflicts]
    if reasons:
        raise RunError(f"{folder} was made with other settings: {'; '.join(reasons)}. Use another --out")


def _describe_change(name: str, before: Any, now: Any) -> str:
    """Of two mappings, such as the hyperparameters, only the entries that differ are shown."""
    if isinstance(before, dict) and isinstance(now, dict):
        same = {key for key in before.keys() & now.keys() if before[key] == now[key]}
        before = {key: value for key, value in before.items() if key not in same}
        now = {key: value for key, value in now.items() if key not in same}
    return f"{name} was {before!r}, now {now!r}"
