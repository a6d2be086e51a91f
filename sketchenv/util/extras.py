"""Optional dependencies."""

import importlib.metadata
import importlib.util
import json
import shlex
import urllib.parse


def require(extra: str, *modules: str) -> None:
    """Raise an ImportError with the install line of `extra`, if any of its `modules` is missing."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise ImportError(f"{' and '.join(missing)} must be installed: run {install_line(extra)}")


def require_training() -> None:
    """Raise an ImportError with the install line, unless all of the extra `train` is installed."""
    require("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")


def install_line(extra: str) -> str:
    """The pip command that adds `extra`, from the folder, wheel or git URL that this package was installed from."""
    try:
        record = importlib.metadata.distribution("sketchenv").read_text("direct_url.json")  # PEP 610
    except importlib.metadata.PackageNotFoundError:
        return f'pip install ".[{extra}]" in the clone'
    if record is None:
        return f'pip install "sketchenv[{extra}]"'
    origin = json.loads(record)
    url = origin["url"]
    if "vcs_info" in origin:
        url = url.replace("file:///", "file://localhost/")  # the pip that comes with Python 3.11 wants a host
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    if origin.get("dir_info", {}).get("editable"):
        from urllib.request import url2pathname  # slow to import

        folder = url2pathname(urllib.parse.urlparse(url).path)
        return f"pip install -e {shlex.quote(f'{folder}[{extra}]')}"
    return f"pip install {shlex.quote(f'sketchenv[{extra}] @ {url}')}"
