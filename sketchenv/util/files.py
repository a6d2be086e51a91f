"""Writes files so that a kill or a full disk leaves either the old one or the new."""

import contextlib
import functools
import math
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

_DRAFTS = f".{'[0-9a-f]' * 32}.draft"
ABANDONED = 24 * 3600  # seconds, after which nobody is still writing a draft


def replace_file(path: Path | str, data: bytes | Iterable[bytes], syncs: bool = True) -> None:
    """Write `data`, which is bytes or pieces of bytes, as the whole of a file.

    If it `syncs`, the file is on the disk itself when this returns, and so outlasts a power cut.
    """
    file = Path(path).resolve()  # a link keeps pointing at it
    draft = file.with_name(f".{uuid.uuid4().hex}.draft")
    _remove_abandoned_drafts(file.parent)
    try:
        with naming_errors(Path(path)), draft.open("wb") as stream:
            stream.writelines([data] if isinstance(data, bytes) else data)
            stream.flush()
            if syncs:
                os.fsync(stream.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path, older_than: float = -math.inf) -> None:
    """Remove what a kill in `replace_file` has left in a `folder`, if it was last written so many seconds ago."""
    for draft in folder.glob(_DRAFTS):
        with contextlib.suppress(OSError):  # it has become its file, or is another user's
            if time.time() - draft.stat().st_mtime > older_than:
                draft.unlink()


@functools.lru_cache(maxsize=1024)  # or filling a folder would list it for each file
def _remove_abandoned_drafts(folder: Path) -> None:
    remove_drafts(folder, ABANDONED)


@contextlib.contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `folder` if the block ends well."""
    draft = folder.absolute().with_name(f".{folder.name}.draft")
    old = folder.absolute().with_name(f".{folder.name}.old")
    for leftover in (draft, old):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def naming_errors(file: Path) -> Iterator[None]:
    """Put the name of `file` into any OSError of the block. A failed write, unlike a failed open, names none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
