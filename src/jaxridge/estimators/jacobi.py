"""The accurate factorisation, for rows and columns that differ in scale by any amount.

One-sided Jacobi rotations after a pivoted QR find even the smallest singular values to high
relative accuracy. Only LAPACK has them, so this route runs on the host.
"""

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
    left, singular, right = _svd(core)
    left = left if span is None else span @ left
    if mirror is not None:
        left = np.pad(left, ((1, 0), (0, 0)))
        left -= np.outer(mirror, mirror @ left)
    left, right = data.xp.asarray(left[np.argsort(order)]), data.xp.asarray(right * singular[None])
    return Path(data, singular**2, Product(left), Product(right), 8 * EPSILON)


def _within_rank(
    rows: np.ndarray, sizes: np.ndarray, tolerance: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """rows = span @ core, with orthonormal `span` (None for the identity) and full row rank.

    The rank is judged with every column at unit length, so that it does not depend on units.
    """
    span, core = np.linalg.qr(rows) if len(rows) > rows.shape[1] else (None, rows)
    unit = np.linalg.qr((core / np.where(sizes > 0, sizes, 1)[None]).T, mode="r").T
    if np.all(np.linalg.svd(unit, compute_uv=False) > tolerance):
        return span, core
    vectors, singular, _ = np.linalg.svd(unit)
    kept = vectors[:, singular > tolerance]
    return kept if span is None else span @ kept, kept.T @ core


def _svd(core: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, S and V of a matrix with full row rank."""
    from scipy.linalg.lapack import dgejsv

    if not len(core):
        return np.zeros((0, 0)), np.zeros(0), core.T
    # joba=2 pivots rows and columns, jobr=0 keeps tiny values, and jobp=0 perturbs nothing.
    room = 2 * core.shape[1] + 2 * len(core) ** 2 + 64 * (len(core) + 64)
    scaled, right, left, work, _, failure = dgejsv(core.T, joba=2, jobr=0, jobp=0, lwork=room)
    if failure:
        raise np.linalg.LinAlgError("The SVD of X did not converge. Standardise its columns.")
    singular = scaled * (work[0] / work[1])
    # An error of ε in a small direction's entry for a large column would swamp that direction.
    # Each pass removes the larger directions from it, and gains about 16 decades.
    inverse = right / singular[None]
    for _ in range(int(np.log10(singular[0] / singular[-1]) / 12) + 1):
        inverse -= inverse @ np.triu(left.T @ (core @ inverse), 1)
    return left, singular, inverse * singular[None]
