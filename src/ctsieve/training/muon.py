"""Muon (Jordan et al., 2024): momentum whose step is orthogonalised, for a network's inner layers.

Rare directions of a gradient then count as much as common ones, and small networks learn in fewer
steps. PyTorch's own Muon takes only matrices, so no convolution, and nothing else beside them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
STEP_SIZE = 0.2  # the root mean square of a step at a learning rate of 1, which is about AdamW's
LEAST_OUTPUTS = 12  # a layer with fewer is taken for a head


class Muon(torch.optim.AdamW):
    """AdamW takes the biases, the norms and the heads, at the same learning rate.

    Each output of a head means something of its own. Pass the weights of a wide one as `head`.
    """

    def __init__(
        self, groups: Iterable[dict[str, Any]], rate: float, decay: float, head: object = None
    ) -> None:
        super().__init__(groups, rate, weight_decay=decay, foreach=True)
        self._head = head

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                inner = weights.ndim > 1 and len(weights) >= LEAST_OUTPUTS
                if inner and weights is not self._head and weights.grad is not None:
                    self._move(weights, weights.grad, group["lr"], group["weight_decay"])
                    weights.grad = None  # which AdamW passes over
        super().step()

    def _move(self, weights: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weights]
        if not state:
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weights)}
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        step = orthogonalised(ahead.reshape(len(weights), -1))
        weights.mul_(1 - rate * decay)
        weights.sub_(step.reshape(weights.shape), alpha=rate * STEP_SIZE * max(step.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values of roughly 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    # The iteration multiplies from the left, so it can run on the small Gram matrix alone.
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    (a, b, c), identity = NEWTON_SCHULZ, torch.eye(len(gram), device=gram.device)
    product = identity
    for _ in range(ITERATIONS):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix
