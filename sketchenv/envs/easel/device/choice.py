"""Chooses between plain torch and the fused kernels."""

import os
from typing import Any

import torch

from sketchenv.envs.easel.device.plain import PaintingTensorEnv
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.devices import usable_device


def painting_tensors(env: ArrayEnv, device: Any, compile: bool | None = None, **options: Any) -> PaintingTensorEnv:
    """A batch of a painting `env`, which is fused on a CUDA `device` if `compile` or SKETCHENV_FUSED asks for that."""
    is_cuda = usable_device(device).type == "cuda"
    if compile is None:
        compile = is_cuda and os.environ.get("SKETCHENV_FUSED") == "1"
    if not (compile and (is_cuda or os.environ.get("TRITON_INTERPRET") == "1")):
        return PaintingTensorEnv(env, device=device, **options)
    try:
        from sketchenv.envs.easel.device.fused import FusedPaintingEnv

        return FusedPaintingEnv(env, device=device, **options)
    except (torch.OutOfMemoryError, ValueError):
        raise
    except Exception as error:  # Triton has no one class for a missing compiler, header, driver or feature
        raise ValueError(
            f"the fused kernels cannot be compiled here ({type(error).__name__}: {str(error).strip()[-200:]}). "
            "They need Triton 3.6 or newer, a C compiler and Python's headers. To use plain torch, which is far "
            "slower, pass compile=False or unset SKETCHENV_FUSED"
        ) from error
