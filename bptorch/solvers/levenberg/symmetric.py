"""Batches of symmetric float64 matrices, of which only the lower triangles count.

On a CPU, SciPy's BLAS and LAPACK work on them in place and without the GIL. That takes half the time of
torch's routines, which copy and fill whole matrices, and lets members step in threads side by side.
"""

import ctypes
from functools import cache
from typing import Any

import torch
from numba.extending import get_cython_function_address
from torch import Tensor

_TRIANGLE = b"U"  # Fortran sees each matrix transposed


@cache
def _routine(name: str, arguments: int) -> Any:
    module = "scipy.linalg.cython_blas" if name == "dsyrk" else "scipy.linalg.cython_lapack"
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(get_cython_function_address(module, name))


def _call(name: str, *arguments: Any) -> None:
    """Fortran takes everything by reference."""

    def reference(value: Any) -> Any:
        if isinstance(value, Tensor):
            if value.dtype != torch.float64 or not (value.is_cpu and value.is_contiguous()):
                raise TypeError(f"{name} needs contiguous float64 values on the CPU, not {value.dtype}.")
            return value.data_ptr()
        if isinstance(value, bytes):
            return value
        if isinstance(value, int | float):
            value = ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value)
        return ctypes.byref(value)

    _routine(name, len(arguments))(*map(reference, arguments))


def add_gram(totals: Tensor, factors: Tensor) -> None:
    """``totals += factors @ factors.mT``"""
    if not totals.is_cpu:
        totals.baddbmm_(factors, factors.mT)
        return
    size, length = factors.shape[1:]
    for total, factor in zip(totals, factors, strict=True):
        _call("dsyrk", _TRIANGLE, b"T", size, length, 1.0, factor, length, 1.0, total, size)


def cholesky(matrices: Tensor, diagonal: Tensor) -> tuple[Tensor, Tensor]:
    """The Cholesky factors L of the matrices plus a ``diagonal``, (count, size or 1), and which exist."""
    factors = matrices.clone()
    size = matrices.shape[1]
    factors.diagonal(dim1=1, dim2=2).add_(diagonal)
    if not factors.is_cpu:
        factors, status = torch.linalg.cholesky_ex(factors)
        return factors, status == 0
    failures = [ctypes.c_int() for _ in factors]
    for factor, failure in zip(factors, failures, strict=True):
        _call("dpotrf", _TRIANGLE, size, factor, size, failure)
    return factors, torch.tensor([failure.value == 0 for failure in failures])


def solve(factors: Tensor, vectors: Tensor) -> Tensor:
    """(LLᵀ)⁻¹·v"""
    if not factors.is_cpu:
        return torch.cholesky_solve(vectors[..., None], factors)[..., 0]
    solutions = vectors.clone()
    size = vectors.shape[1]
    for factor, solution in zip(factors, solutions, strict=True):
        _call("dpotrs", _TRIANGLE, size, 1, factor, size, solution, size, 0)
    return solutions


def inverse_diagonal(factors: Tensor) -> Tensor:
    """The diagonal of (LLᵀ)⁻¹. The factors may be overwritten."""
    size = factors.shape[1]
    if not factors.is_cpu:
        identity = torch.eye(size, dtype=factors.dtype, device=factors.device)
        return torch.linalg.solve_triangular(factors, identity, upper=False).square().sum(1)
    for factor in factors:
        _call("dtrtri", _TRIANGLE, b"N", size, factor, size, 0)
    return factors.square_().sum(1)  # the upper triangles have held zeros from the start
