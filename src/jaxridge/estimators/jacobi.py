"""The accurate factorisation, for rows and columns that differ in scale by any amount.

One-sided Jacobi rotations after a pivoted QR find even the smallest singular values to high
relative accuracy. Only LAPACK has them, so this route runs on the host.
"""

from typing import Any

import numpy as np

from jaxridge.estimators.observations import EPSILON, Observations
from jaxridge.estimators.paths import Path, Product


def by_jacobi(data: Observations) -> Path:
    rows, sizes = np.asarray(data.rows), np.asarray(data.sizes)
    # Householder's method keeps small rows accurate if the large ones come first.
    order = np.argsort(-np.einsum("ij,ij->i", rows, rows))
    rows, constant = rows[order], np.asarray(data.constant)[order]
    mirror = None
    if data.intercept:  # a reflection takes the constant direction to the first row, which goes
        mirror = constant + np.eye(1, data.n)[0]
        mirror *= np.sqrt(2 / (mirror @ mirror))
        rows = (rows - np.outer(mirror, mirror @ rows))[1:]
    span, core = _within_rank(rows, sizes, data.rank_tolerance)
    left, singular, right = _svd(core, data)
    left = left if span is None else span @ left
    if mirror is not None:
        left = np.pad(left, ((1, 0), (0, 0)))
        left -= np.outer(mirror, mirror @ left)
    left, right = data.xp.asarray(left[np.argsort(order)]), data.xp.asarray(right * singular[None])
    return Path(data, singular**2, Product(left), Product(right), 8 * EPSILON)


def in_own_units(data: Observations, unit: Path) -> Path:
    """The path of tall data, from that of its columns at unit length."""
    left, singular, right = _svd(np.asarray(unit.right.dense().T * data.sizes[None]), data)
    left, right = data.xp.asarray(left), data.xp.asarray(right * singular[None])
    return Path(data, singular**2, unit.left.then(left), Product(right), unit.error)


def _within_rank(
    rows: np.ndarray, sizes: np.ndarray, tolerance: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """rows = span @ core, with orthonormal `span` (None for the identity) and full row rank.

    The rank is judged with every column at unit length, so that it does not depend on units.
    """
    span, core = np.linalg.qr(rows) if len(rows) > rows.shape[1] else (None, rows)
    unit: Any = np.linalg.qr((core / np.where(sizes > 0, sizes, 1)[None]).T, mode="r")
    if np.all(np.linalg.svd(unit, compute_uv=False) > tolerance):
        return span, core
    vectors, singular, _ = np.linalg.svd(unit.T)
    kept = vectors[:, singular > tolerance]
    return kept if span is None else span @ kept, kept.T @ core


def _echelon(core: np.ndarray, data: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """core = turn @ steps, and the columns in which `steps` is triangular.

    A column that depends on larger ones ends in exact zeros. Its rounding error would otherwise
    rival a tiny column, and take on a huge coefficient.
    """
    from scipy.linalg import qr

    noise, rank = data.rank_tolerance * np.asarray(data.sizes), len(core)
    turn, steps, pivots, start = np.eye(rank), core.copy(), np.arange(rank), 0
    for _ in range(rank):
        rotation, triangle, order = qr(steps[start:], mode="economic", pivoting=True)
        spent = np.sqrt(np.cumsum(triangle[::-1] ** 2, axis=0))[::-1] <= noise[order][None]
        spent &= ~spent.all(axis=1, keepdims=True)  # unless no other column could take its place
        steps[start:, order] = np.where(spent, 0, triangle)
        turn[:, start:], pivots[start:] = turn[:, start:] @ rotation, order[: rank - start]
        if not np.diagonal(spent).any():
            break
        start += int(np.argmax(np.diagonal(spent)))  # that pivot was rounding error: choose anew
    return turn, steps, pivots


def _svd(core: np.ndarray, data: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, S and V of a matrix with full row rank."""
    from scipy.linalg import lapack, solve_triangular

    rank, p = core.shape
    if not rank:
        return np.zeros((0, 0)), np.zeros(0), core.T
    turn, steps, pivots = _echelon(core, data)
    # joba=2 pivots rows and columns, jobr=0 keeps tiny values, and jobp=0 perturbs nothing.
    options = {"joba": 2, "jobr": 0, "jobp": 0, "lwork": 2 * p + 2 * rank**2 + 64 * (rank + 64)}
    scaled, right, left, work, _, failure = lapack.dgejsv(steps.T, **options)
    if failure:
        raise np.linalg.LinAlgError("The SVD of X did not converge. Standardise its columns.")
    singular = scaled * (work[0] / work[1])
    # An error of ε in a small direction's entry for a large column would swamp that direction. So
    # put it back in the row space, and take the larger ones out of it, 16 decades in each pass.
    inverse = solve_triangular(steps[:, pivots], steps).T @ (right[pivots] / singular[None])
    for _ in range(int(np.log10(singular[0] / singular[-1]) / 12) + 1):
        inverse -= inverse @ np.triu(left.T @ (steps @ inverse), 1)
    return turn @ left, singular, inverse * singular[None]
