"""Optional dependencies."""

import importlib.util


def require(extra: str, *modules: str) -> None:
    """Fail with the install line if a module of an extra is missing."""
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise ImportError(f'{" and ".join(missing)} must be installed: in the clone, run pip install ".[{extra}]"')
