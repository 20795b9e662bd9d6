"""Operations on NumPy and JAX arrays alike.

Under NumPy they work in place where they can, since fresh memory costs more than the arithmetic.
"""

from typing import Any

import numpy as np

AnyArray = Any  # of NumPy or of JAX


def blocks(length: int, size: int) -> list[slice]:
    """Slices of at most `size` and of nearly equal length that cover `range(length)`."""
    count = -(-length // max(size, 1))
    step = -(-length // count)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def column_norms(matrix: AnyArray) -> AnyArray:
    """Without the temporary that `linalg.norm` makes."""
    xp = matrix.__array_namespace__()
    return xp.sqrt(xp.einsum("ij,ij->j", matrix, matrix))


def subtract_outer(matrix: AnyArray, column: AnyArray, row: AnyArray) -> AnyArray:
    """matrix − column·rowᵀ. This may overwrite `matrix`."""
    if not isinstance(matrix, np.ndarray) or matrix.size <= 2**15:
        return matrix - column[:, None] * row[None]
    if not matrix.flags.c_contiguous and matrix.flags.f_contiguous:
        return subtract_outer(matrix.T, row, column).T
    for some in blocks(len(matrix), 2**15 // len(row)):
        matrix[some] -= column[some, None] * row[None]
    return matrix


def with_columns(matrix: AnyArray, first: AnyArray) -> AnyArray:
    """The matrix with its first columns replaced. This may overwrite it."""
    if not isinstance(matrix, np.ndarray):
        return matrix.at[:, : first.shape[1]].set(first)
    matrix[:, : first.shape[1]] = first
    return matrix
