"""How every kernel is compiled: lazily, without the GIL, and cached on disk."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_fingerprints: dict[str, str] = {}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call.

    There is no `fastmath`: fused or reordered arithmetic would make pixels depend on the CPU.
    """
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel for inner loops. It cannot allocate, so its arrays need no reference counts."""
    return _compile(function, forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _compile(function: Function, **options: bool) -> Function:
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
    """Hash a module with all that it imports by name from this package.

    Numba's own key covers one file, so a caller would go stale when a callee elsewhere changed.
    """
    if module_name not in _fingerprints:
        module = sys.modules[module_name]
        digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
        origins = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
        _fingerprints[module_name] = ""  # ends import cycles
        for origin in sorted(name for name in origins if name.startswith("sketchenv.")):
            digest.update(_fingerprint(origin).encode())
        _fingerprints[module_name] = digest.hexdigest()[:16]
    return _fingerprints[module_name]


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
