"""A user's own features, `--hyper features=module:Class`."""

import torch
from gymnasium import spaces
from torch import nn

from sketchenv.training.trust import FEATURES


def load_class(name: str) -> type[nn.Module]:
    """The `torch.nn.Module` subclass that `name`, "module:Class", stands for."""
    found = FEATURES.load(name)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise ValueError(f"the features {name} must be a subclass of torch.nn.Module")
    return found


def build(name: str, space: spaces.Box) -> nn.Module:
    """The user's features of this `name`, made for inputs of `space`, and tried once."""
    features_class = load_class(name)
    try:
        features = features_class(space)
        features(torch.zeros(2, *space.shape))
    except (TypeError, RuntimeError) as error:
        raise ValueError(
            f"the features {name} must take a Box and then a batch of its shape, {space.shape}. A picture's side "
            f"is the hyperparameter resolution. They raised: {error}"
        ) from error
    return features
