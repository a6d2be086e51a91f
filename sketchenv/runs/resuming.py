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
    reasons = [*(f"{name} was {before[name]!r}, now {now.get(name)!r}" for name in changed), *conflicts]
    if reasons:
        raise RunError(f"{folder} was made with other settings: {'; '.join(reasons)}. Use another --out")
