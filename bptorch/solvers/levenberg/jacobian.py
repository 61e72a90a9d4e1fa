"""The analytic Jacobian of an ensemble's outputs, and the Gauss-Newton system that it gives."""

import torch
from torch import Tensor

from bptorch.nn.functions import FUNCTIONS, SLOPES, misses
from bptorch.nn.mlp import MLP
from bptorch.solvers.levenberg.symmetric import add_gram

_CHUNK_VALUES = 2**18  # entries of the Jacobian held at once: small enough for a CPU's cache
_GPU_CHUNK_VALUES = 2**26
_FEWEST_RESIDUALS = 256  # in a chunk, so that adding it to JᵀJ costs less than forming it


def jacobian(
    network: MLP, flat: Tensor, mask: Tensor, x: Tensor, t: Tensor, row_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Jᵀ, (members, parameters, outputs × rows), and the residuals r, where Jᵀr is the negative gradient.

    ``row_weights`` is each member's weight for each row. Under softmax J is scaled so that JᵀJ is the
    Gauss-Newton matrix of the cross-entropy, Σ ∂netᵀ (diag(O) - OOᵀ) ∂net.
    """
    signals = [signal.mT for signal in network.signals(x, flat, mask)]  # each (members, nodes, rows)
    out = FUNCTIONS[network.output](signals.pop().mT).mT.contiguous()
    residuals = misses(t.mT, out)
    identity = torch.eye(out.shape[1], dtype=out.dtype, device=out.device)[:, :, None]
    if network.output == "softmax":
        root = out.clamp(min=1e-200).sqrt()
        delta = (identity - out[:, :, None]) * root[:, None]
        residuals = residuals / root
    else:
        delta = identity * SLOPES[network.output](torch.ones_like(out), out)[:, None]
    root_weights = row_weights.to(out).sqrt()
    delta = delta * (root_weights[:, None] * ~t.mT.isnan())[:, None]  # (members, nodes, outputs, rows)

    result = flat.new_empty(*flat.shape, *delta.shape[2:])
    end = flat.shape[1]
    masks = network.split_mask(mask)
    for depth, (weight, _) in reversed(list(enumerate(network.layers(flat)))):
        nodes, inputs = weight.shape[1:]
        start = end - nodes * (inputs + 1)
        below = signals[depth].contiguous()
        result[:, end - nodes : end] = delta
        weights_part = result[:, start : end - nodes].unflatten(1, (nodes, inputs))
        torch.mul(delta[:, :, None], below[:, None, :, None], out=weights_part)
        if depth:
            slopes = SLOPES[network.activation](masks[depth - 1][..., None].expand_as(below), below)
            delta = (weight.mT @ delta.flatten(2)).unflatten(2, delta.shape[2:]) * slopes[:, :, None]
        end = start
    return result.flatten(2), (residuals * root_weights[:, None]).flatten(1)


def normal_equations(
    network: MLP, flat: Tensor, mask: Tensor, x: Tensor, t: Tensor, row_weights: Tensor
) -> tuple[Tensor, Tensor]:
    """JᵀJ's lower triangle and Jᵀr, summed over chunks of rows so that memory does not grow with them."""
    values = _CHUNK_VALUES if flat.is_cpu else _GPU_CHUNK_VALUES
    length = -(-max(values // flat.numel(), _FEWEST_RESIDUALS) // t.shape[1])
    gram = flat.new_zeros(*flat.shape, flat.shape[1])
    descent = torch.zeros_like(flat)
    for start in range(0, len(x), length):
        rows = slice(start, start + length)
        columns, residuals = jacobian(network, flat, mask, x[rows], t[rows], row_weights[:, rows])
        add_gram(gram, columns)
        descent += (columns @ residuals[..., None])[..., 0]
    return gram, descent
