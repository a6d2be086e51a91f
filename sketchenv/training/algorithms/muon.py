"""Muon (Jordan et al., 2024): momentum whose update for each weight matrix is made orthogonal.

torch's own form takes no convolution kernels, and computes in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from sketchenv.training.graphs import side_by_side

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the paper's polynomial, which drives singular values towards 1
ITERATIONS = 5
LEAST_SIDE = 16  # a thinner matrix is an output layer, which Adam suits better


class Muon(torch.optim.AdamW):
    """AdamW, except for weight matrices. Their updates are as large as AdamW's, so one learning rate serves all."""

    def __init__(self, network: nn.Module) -> None:
        layers = [each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d)]
        matrices = [layer.weight for layer in layers if min(layer.weight.flatten(1).shape) >= LEAST_SIDE]
        others = [each for each in network.parameters() if not any(each is matrix for matrix in matrices)]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": matrices}]
        super().__init__(groups, betas=(0.9, 0.99), weight_decay=0.02, fused=True)

    @torch.no_grad()
    @override
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        matrices = [matrix for matrix in group["params"] if matrix.grad is not None]
        for matrix in side_by_side(matrices):
            self._step_matrix(matrix, group["lr"], group["weight_decay"])
        for matrix in matrices:
            matrix.grad = None  # which AdamW then skips
        super().step()

    def _step_matrix(self, matrix: Any, learning_rate: Any, weight_decay: float) -> None:
        if not self.state[matrix]:  # AdamW will load no state without a step
            self.state[matrix] = {"momentum": torch.zeros_like(matrix), "step": torch.zeros(())}
        momentum = self.state[matrix]["momentum"]
        momentum.lerp_(matrix.grad, 1 - MOMENTUM)
        update = _orthogonal(matrix.grad.lerp(momentum, MOMENTUM).flatten(1))
        length = 0.2 * learning_rate * max(update.shape) ** 0.5
        matrix.mul_(1 - learning_rate * weight_decay)
        if torch.is_tensor(length):  # as `alpha`, the host would read it
            matrix.addcmul_(update.view(matrix.shape), length, value=-1)
        else:
            matrix.sub_(update.view(matrix.shape), alpha=length)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if matrix.is_cpu and matrix.shape[1] >= 2 * len(matrix):  # a GPU pays for the number of products, not their size
        return _whitener(matrix @ matrix.T) @ matrix
    for _ in range(ITERATIONS):
        matrix = _factor(matrix @ matrix.T) @ matrix
    return matrix


def _factor(gram: Tensor) -> Tensor:
    """What one iteration multiplies a matrix by, given its product with its own transpose."""
    a, b, c = NEWTON_SCHULZ
    factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)  # b * gram + c * gram @ gram
    factor.diagonal().add_(a)
    return factor


def _whitener(gram: Tensor) -> Tensor:
    """The product of all the iterations' factors, found from squares that are far smaller than a wide matrix."""
    product = factor = _factor(gram)
    for _ in range(ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _factor(gram)
        product = factor @ product
    return product
