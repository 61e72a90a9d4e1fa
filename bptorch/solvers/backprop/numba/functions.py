"""The activation functions on vectors. In float32 they are approximations, since libm's do not vectorise."""

from bptorch.settings import OUTPUTS
from bptorch.solvers.backprop.compiling import inline

from .vectors import (
    Vec,
    bits,
    bits_of,
    exact_exp,
    exact_log,
    fma,
    if_less,
    with_bits,
)

LINEAR, SIGMOID, TANH, SOFTMAX = (OUTPUTS.index(name) for name in ("linear", "sigmoid", "tanh", "softmax"))
_LN2 = 0.6931471805599453
_MANTISSA = 2.0**23
_ROUNDER = 1.5 * 2.0**23  # adding and taking away this much rounds a float32 to a whole number


@inline
def clip(x: Vec, low: float, high: float) -> Vec:
    """NaN passes through, so that divergence stays visible."""
    x = if_less(x, low, low, x)
    return if_less(high, x, high, x)


@inline
def tanh(x: Vec) -> Vec:
    if bits(x) == 64:
        return 1.0 - 2.0 / (exact_exp(x + x) + 1.0)
    # A minimax rational function, within 1.5e-7 of tanh on [-8, 8].
    x = clip(x, -8.0, 8.0)
    s = x * x
    s2 = s * s
    above = fma(s2, fma(s, 1.14204281e-05, 0.002950252473), fma(s, 0.1292494912, 1.0))
    below = fma(
        s2, fma(s2, 2.456744985e-07, fma(s, 0.0002385617844, 0.02381238995)), fma(s, 0.4625817849, 1.0)
    )
    return x * above / below


@inline
def exp(x: Vec) -> Vec:
    """For x ≤ 0. In float32: a whole power of two, times the Taylor series of the remainder."""
    if bits(x) == 64:
        return exact_exp(x)
    x = if_less(x, -60.0, -60.0, x)
    power = fma(x, 1 / _LN2, _ROUNDER) - _ROUNDER
    r = fma(power, -_LN2, x)
    r2 = r * r
    tail = fma(r2, fma(r2, 1 / 720, fma(r, 1 / 120, 1 / 24)), fma(r, 1 / 6, 0.5))
    return fma(r2, tail, r + 1.0) * with_bits((power + 127.0) * _MANTISSA)


@inline
def log(x: Vec) -> Vec:
    """For x ≥ 1. In float32: the nearest whole power of two, plus the atanh series of the remainder."""
    if bits(x) == 64:
        return exact_log(x)
    power = fma(bits_of(x), 1 / _MANTISSA, _ROUNDER - 127.0) - _ROUNDER
    nearest = with_bits((power + 127.0) * _MANTISSA)
    z = (x - nearest) / (x + nearest)
    z2 = z * z
    return fma(power, _LN2, z * fma(z2, fma(z2, fma(z2, 2 / 7, 2 / 5), 2 / 3), 2.0))


@inline
def activate(function: int, net: Vec) -> Vec:
    if function == TANH:
        return tanh(net)
    if function == SIGMOID:
        return fma(tanh(net * 0.5), 0.5, 0.5)
    return net  # LINEAR, or SOFTMAX, which ``compare`` finishes


@inline
def through_slope(function: int, out: Vec, delta: Vec) -> Vec:
    """f′·delta, with f′ computed from the output of f."""
    if function == TANH:
        return (1.0 - out * out) * delta
    if function == SIGMOID:
        return out * (1.0 - out) * delta
    return delta
