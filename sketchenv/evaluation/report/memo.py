"""Keeps the expert's work from one report to the next: it needs a second for each painting of each run."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Callable
from typing import Any

from sketchenv.runs.folder import RunFolder
from sketchenv.runs.suites import suite_of
from sketchenv.version import __version__

NAME = ".report-cache"


class Memo:
    """A hidden file beside the report, which can be deleted at any time. Any thread may use it."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        try:
            self._values = dict(json.loads(gzip.decompress(folder.read_whole(NAME))))
        except (ValueError, TypeError, OSError, EOFError, zlib.error):
            self._values = {}
        self._stored = len(self._values)

    def get(self, env_id: str, inputs: Any, compute: Callable[[], Any]) -> Any:
        """What `compute` returns for these `inputs`, from the file if it has been computed before.

        Both are JSON values.
        """
        if not suite_of(env_id):
            return compute()  # the expert of a user's env may change at any time
        key = hashlib.sha256(json.dumps([__version__, inputs]).encode()).hexdigest()[:32]
        if key not in self._values:
            self._values[key] = json.dumps(compute())
        return json.loads(self._values[key])

    def save(self) -> None:
        """Write the file, if anything has been added."""
        if len(self._values) > self._stored:
            self._folder.replace(NAME, gzip.compress(json.dumps(self._values).encode(), 1))
