"""A user's own features, `--hyper features=module:Class`.

A checkpoint names the class, and importing that would run code of the checkpoint's choosing. So a name is imported
only if the user has given it: to `train` on this machine, which remembers it, or in an environment variable.
"""

import hashlib
import os
import pkgutil
from pathlib import Path

import platformdirs
import torch
from gymnasium import spaces
from torch import nn

VARIABLE = "SKETCHENV_FEATURES"


def load_class(name: str) -> type[nn.Module]:
    """The `torch.nn.Module` subclass that `name`, "module:Class", stands for."""
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot load the features {name}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise ValueError(f"the features {name} must be a subclass of torch.nn.Module")
    return found


def build(name: str, space: spaces.Box) -> nn.Module:
    """The user's features of this `name`, made for pictures of `space`, and tried once."""
    features_class = load_class(name)
    try:
        features = features_class(space)
        features(torch.zeros(2, *space.shape))
    except (TypeError, RuntimeError) as error:
        raise ValueError(
            f"the features {name} must take a Box and then pictures of its shape, {space.shape}, whose side "
            f"is the hyperparameter resolution. They raised: {error}"
        ) from error
    return features


def trust(name: str) -> None:
    """Remember, on this machine, that the user has named these features."""
    mark = _mark_of(name)
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.write_text(name)


def require_trusted(name: str) -> None:
    """Raise ValueError if `name` is a class to import, and the user has never named it."""
    if ":" in name and name not in os.environ.get(VARIABLE, "").split(",") and not _mark_of(name).exists():
        raise ValueError(
            f"this policy has features of its own, {name!r}, and importing them would run that module's code. "
            f"If you trust it, set the environment variable {VARIABLE} to that name"
        )


def _mark_of(name: str) -> Path:
    return platformdirs.user_cache_path("sketchenv") / "features" / hashlib.sha256(name.encode()).hexdigest()
