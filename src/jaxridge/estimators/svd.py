"""The most accurate factorisation, which forms no Gram matrix and runs on the host.

Where rows or columns differ in scale, one-sided Jacobi rotations after a pivoted QR find even the
smallest singular values to high relative accuracy. Elsewhere an ordinary SVD does as well.
"""

from typing import Any

import numpy as np

from jaxridge.estimators.arrays import column_norms
from jaxridge.estimators.observations import EPSILON, Observations
from jaxridge.estimators.paths import Path, Product

Factors = tuple[np.ndarray, np.ndarray, np.ndarray]  # S², U and V·S


def by_svd(data: Observations) -> Path:
    contrasts = _Contrasts(data) if data.intercept else None
    rows = np.asarray(data.rows) if contrasts is None else contrasts.rows
    found = _ordinary(rows, data) if data.evenly_scaled else None
    values, left, right = found or _of_any_rank(rows, data)
    left = left if contrasts is None else contrasts.expand(left)
    xp = data.xp
    return Path(data, values, Product(xp.asarray(left)), Product(xp.asarray(right)), 8 * EPSILON)


class _Contrasts:
    """The centred rows in Helmert's basis: each row less the mean of those nearer the middle.

    There is one fewer of them, and a huge row spoils none but its own, as the overall mean would.
    """

    def __init__(self, data: Observations) -> None:
        X = data.X[data.kept]
        distances = X - np.median(X[:: len(X) // 9 + 1], axis=0)[None]
        self.order = np.argsort(np.abs(distances, out=distances).max(axis=1))
        X, self.weights = X[self.order] - X[self.order[:1]], data.weights[self.order, None]
        totals = np.cumsum(self.weights, axis=0)
        self.before = totals[:-1]
        self.scales = np.sqrt(self.weights[1:] * (self.before / totals[1:]))
        self.rows = self.scales * (X[1:] - np.cumsum((self.weights * X)[:-1], axis=0) / self.before)

    def expand(self, columns: np.ndarray) -> np.ndarray:
        """From this basis back to the weighted rows."""
        columns, whole = self.scales * columns, np.zeros((len(self.order), columns.shape[1]))
        whole[1:] = columns / self.weights[1:]
        whole[:-1] -= np.cumsum((columns / self.before)[::-1], axis=0)[::-1]
        return (np.sqrt(self.weights) * whole)[np.argsort(self.order)]


def _ordinary(rows: np.ndarray, data: Observations) -> Factors | None:
    """None if the rank is not full: small directions would mix with those that are dropped."""
    long, singular, short = np.linalg.svd(rows.T if data.wide else rows, full_matrices=False)
    if not singular[-1] > data.noise:
        return None
    left, right = (short.T, long) if data.wide else (long, short.T)
    # A constant column gets no coefficient, not even rounding error.
    return singular**2, left, right * np.outer(data.spreads > 0, singular)


def _of_any_rank(rows: np.ndarray, data: Observations) -> Factors:
    # Householder's method keeps small rows accurate if the large ones come first.
    order = np.argsort(-column_norms(rows.T))
    span, core = _within_rank(rows[order], np.asarray(data.sizes), data.rank_tolerance)
    values, left, right = by_jacobi(core, data)
    return values, (left if span is None else span @ left)[np.argsort(order)], right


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


def by_jacobi(core: np.ndarray, data: Observations) -> Factors:
    """For a matrix with full row rank."""
    from scipy.linalg import lapack, solve_triangular

    rank, p = core.shape
    if not rank:
        return np.zeros(0), np.zeros((0, 0)), core.T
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
    return singular**2, turn @ left, inverse * singular[None] ** 2
