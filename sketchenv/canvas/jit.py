"""How every kernel is compiled: lazily, without the GIL, and cached on disk."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^ *(?:from|import) (sketchenv[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_fingerprints: dict[str, str] = {}


def kernel(function: Function) -> Function:
    """Decorate `function` to be compiled on its first call.

    There is no `fastmath`: fused or reordered arithmetic would make pixels depend on the CPU.
    """
    return _compile(function, _nrt=True)  # or it would inherit the setting of an inlined caller


def inlined(function: Function) -> Function:
    """Like `kernel`, for inner loops. The function cannot allocate, so its arrays need no reference counts."""
    return _compile(function, forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def template(function: Function) -> Function:
    """Like `kernel`, for a function that takes other kernels.

    It is pasted into its callers, or they could not be cached.
    """
    return _compile(function, inline="always")


def for_fixed_types(function: Function) -> Function:
    """A quicker way to call a kernel from Python, for a caller whose arguments always have the same types.

    Numba otherwise looks their types up at every call, which takes 2 microseconds for each named tuple.
    """
    compiled: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(Function, call)


def _compile(function: Function, **options: bool | str) -> Function:
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    shared_folder = numba.config.CACHE_DIR
    root = shared_folder or platformdirs.user_cache_dir("sketchenv")
    folder = Path(root, "kernels", _fingerprint(function.__module__))
    if _is_writable(folder):
        numba.config.CACHE_DIR = str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = shared_folder
    return dispatcher


def _fingerprint(module_name: str) -> str:
    """Hash a module with all of this package that it imports, directly or not.

    Numba's own key covers one file, so a kernel would go stale when a callee or a constant elsewhere changed.
    """
    if module_name not in _fingerprints:
        sources: dict[Path, bytes] = {}
        unread = [Path(str(sys.modules[module_name].__file__))]
        while unread:
            file = unread.pop()
            if file not in sources:
                sources[file], imported = _read(file)
                unread += imported
        digest = hashlib.sha256(b"".join(sources[file] for file in sorted(sources)))
        _fingerprints[module_name] = digest.hexdigest()[:16]
    return _fingerprints[module_name]


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A module's source, and the files of this package that it imports."""
    source, names = file.read_bytes(), []
    for module, members in _IMPORT.findall(source.decode()):
        names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    paths = [_ROOT.joinpath(*name.split(".")) for name in dict.fromkeys(names)]
    candidates = [candidate for path in paths for candidate in (path.with_suffix(".py"), path / "__init__.py")]
    return source, [candidate for candidate in candidates if candidate.is_file()]


@functools.cache
def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run. A load from the cache raises no compile event."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__ in _fingerprints:
            self.announced = True
            print("sketchenv: compiling kernels for this machine; later runs load them.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
