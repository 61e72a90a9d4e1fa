"""Whole passes over the rows. ``order`` lists ``count`` rows of ``table``; those of ``fold`` are skipped."""

import triton
import triton.language as tl

from .passes import backward, forward
from .tiles import Tiles, add, pointers, times, times_plus, total, zeros


@triton.jit
def learn(
    weights: Tiles,
    steps: Tiles,
    masks: Tiles,
    table: tl.tensor,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    batch: tl.tensor,
    rate: tl.tensor,
    output_rate: tl.tensor,
    momentum: tl.tensor,
    plan: tl.constexpr,
) -> tuple[Tiles, Tiles, tl.tensor]:
    """Eq. 5 for these rows. Returns the new weights and ΔW, and the sum of the rows' errors."""
    errors = tl.full((), 0, tl.float64)
    if plan.per_row:
        for place in range(count):
            row = table + tl.load(order + place).to(tl.int64) * plan.columns
            if tl.load(row + plan.fold_column) != fold:
                signals, residual, error = forward(weights, masks, row, plan)
                residual *= tl.load(row + plan.fold_column + 1)
                descent = backward(weights, masks, signals, residual, rate, output_rate, plan)
                steps = times_plus(momentum, steps, descent)
                weights = add(weights, steps)
                errors += error
    else:
        for start in range(0, count, batch):
            descent = zeros(weights)
            trained_rows = tl.full((), 0, rate.dtype)
            for place in range(start, tl.minimum(start + batch, count)):
                row = table + tl.load(order + place).to(tl.int64) * plan.columns
                if tl.load(row + plan.fold_column) != fold:
                    signals, residual, error = forward(weights, masks, row, plan)
                    residual *= tl.load(row + plan.fold_column + 1)
                    descent = add(
                        descent, backward(weights, masks, signals, residual, rate, output_rate, plan)
                    )
                    errors += error
                    trained_rows += 1
            if trained_rows > 0:
                steps = times_plus(momentum, steps, times(1 / trained_rows, descent))
                weights = add(weights, steps)
    return weights, steps, errors


@triton.jit
def shrink(weights: Tiles, lasso: tl.tensor, decay: tl.tensor) -> Tiles:
    """As ``bptorch.nn.shrinkage.shrink``."""
    lengths = tl.sqrt(tl.sum(weights[0] * weights[0], 1, keep_dims=True))
    factors = tl.where(lengths > lasso, 1 - lasso / tl.where(lengths > 0, lengths, 1), 0)
    tiles: Tiles = (weights[0] * tl.where(lasso > 0, factors, 1) / (1 + decay), weights[1])
    for layer in tl.static_range(1, len(weights) // 2):
        tiles += (weights[2 * layer] / (1 + decay), weights[2 * layer + 1])
    return tiles


@triton.jit
def measure(
    weights: Tiles,
    masks: Tiles,
    table: tl.tensor,
    order: tl.tensor,
    count: tl.tensor,
    fold: tl.tensor,
    scale: tl.tensor,
    plan: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The summed error of these weights, and Σ(t - O)² in the target's units."""
    units = tl.load(pointers(scale, plan, 2 * plan.layers - 1))
    errors = tl.full((), 0, tl.float64)
    squares = tl.full((), 0, tl.float64)
    for place in range(count):
        row = table + tl.load(order + place).to(tl.int64) * plan.columns
        if tl.load(row + plan.fold_column) != fold:
            _signals, residual, error = forward(weights, masks, row, plan)
            errors += error
            squares += total((residual * units) * (residual * units))
    return errors, squares
