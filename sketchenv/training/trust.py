"""Classes of a user's own, which a checkpoint names as "module:Class".

To import one would run code of the checkpoint's choosing. So a name is imported only if the user has given it: to
`train` on this machine, which remembers it, or in an environment variable.
"""

import hashlib
import os
import pkgutil
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs


class OwnClasses(NamedTuple):
    """One kind of them. The `noun`, a plural, is what errors call them, and the `variable` lists trusted names."""

    noun: str
    variable: str

    def trust(self, name: str) -> None:
        """Remember, on this machine, that the user has given this `name`."""
        mark = self._mark_of(name)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_text(name)

    def require_trusted(self, name: str) -> None:
        """Raise ValueError if `name` is a class to import, and the user has never given it."""
        is_listed = name in os.environ.get(self.variable, "").split(",")
        if ":" in name and not is_listed and not self._mark_of(name).exists():
            raise ValueError(
                f"this policy has {self.noun} of its own, {name!r}, and importing them would run that module's code. "
                f"If you trust it, set the environment variable {self.variable} to that name"
            )

    def load(self, name: str) -> Any:
        """Import what a `name` stands for. The user must have given it, now or before."""
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot load the {self.noun} {name}: {error}") from error

    def _mark_of(self, name: str) -> Path:
        return platformdirs.user_cache_path("sketchenv") / self.noun / hashlib.sha256(name.encode()).hexdigest()


FEATURES = OwnClasses("features", "SKETCHENV_FEATURES")
WRAPPERS = OwnClasses("wrappers", "SKETCHENV_WRAPPERS")
