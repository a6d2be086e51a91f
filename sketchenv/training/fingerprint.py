"""Tells one policy from another."""

import hashlib
from collections.abc import Mapping

import torch


def weights_fingerprint(weights: Mapping[str, torch.Tensor]) -> str:
    """A short digest of a network's `weights`."""
    return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in weights.values())).hexdigest()[:16]
