"""The quickest factorisation that is accurate for the data and the penalties at hand.

A Gram matrix squares the condition number, so each route checks its own error and gives way to the
next: a Cholesky factor, an eigendecomposition, a second one for the small eigenvalues, and Jacobi
rotations.
"""

import numpy as np

from jaxridge.estimators.device import AnyArray
from jaxridge.estimators.jacobi import by_jacobi, in_own_units
from jaxridge.estimators.observations import EPSILON, Observations
from jaxridge.estimators.paths import TOLERANCE, OnePenalty, Path, Product

# `eigh` resolves eigenvalues down to this share of the largest, with room for negative penalties.
RESOLUTION = 2 * EPSILON / TOLERANCE
# Two rounds of it are trusted down to this share.
SECOND_RESOLUTION = 1e-12


def factor(data: Observations, lams: np.ndarray | None, use_gram: bool = True) -> Path:
    """A path that is accurate at `lams`, or from a little below zero upwards if they are None."""
    if use_gram:
        path = _by_gram(data, lams)
        if path is not None and (lams is None or not _too_near_pole(path, lams)):
            return path
    data.check_scale(float(data.xp.sum(data.spreads**2)))
    data.check_outlier()
    return by_jacobi(data)


def _by_gram(data: Observations, lams: np.ndarray | None) -> Path | None:
    xp, long = data.xp, data.rows.T if data.wide else data.rows
    with np.errstate(over="ignore", invalid="ignore"):
        gram = long.T @ long
        energies = np.asarray(xp.diagonal(gram))
        data.check_scale(energies.sum())
    if not energies.any():
        return None
    if data.wide:
        if lams is None:
            return _by_eigh(data, long, gram, cover=0)
        single = len(lams) == 1 and lams[0] > 0 and data.n >= 32
        path = _by_cholesky(data, gram, lams[0]) if single else None
        # The wide formulas can do without the small eigenvalues when a penalty covers them.
        return path or _by_eigh(data, long, gram, cover=max(lams.min(), 0))
    hopeful = energies[energies > 0].min() > SECOND_RESOLUTION * energies.max()
    if hopeful and (path := _by_eigh(data, long, gram, cover=0)):
        return path
    # Often the only trouble with a tall table is that its columns have different units.
    scales, unit = xp.where(data.sizes > 0, data.sizes, 1), data.with_unit_columns()
    inner = _by_eigh(unit, unit.rows, gram / scales[:, None] / scales[None], cover=0)
    return inner and in_own_units(data, inner)


def _too_near_pole(path: Path, lams: np.ndarray) -> bool:
    negative = lams[lams < 0]
    if not len(negative) or not len(path.values):
        return False
    margins = 1 - negative / path.pole
    return bool(np.any((margins > -path.error) & (margins < path.error / TOLERANCE)))


def _by_cholesky(data: Observations, gram: AnyArray, lam: float) -> Path | None:
    xp, shifted = data.xp, _along_constant(data, gram)
    shifted += gram
    shifted += lam * xp.eye(data.n)
    try:
        root = _lower_inverse(xp.linalg.cholesky(shifted))
    except np.linalg.LinAlgError:  # JAX gives NaN instead, which fails the next test
        return None
    inverse_norm = min(float(xp.vdot(root, root)), 1 / float(lam))
    if not inverse_norm * float(xp.linalg.norm(gram, 1)) * RESOLUTION <= 1:
        return None
    left = data.without_constant(root.T)
    return OnePenalty(data, np.ones(data.n), Product(left), Product(data.rows.T, left), TOLERANCE)


def _lower_inverse(lower: AnyArray) -> AnyArray:
    """By halves, since NumPy has no triangular solver and SciPy's threads fight with NumPy's."""
    xp, half = lower.__array_namespace__(), len(lower) // 2
    if len(lower) <= 64:
        return xp.linalg.inv(lower.T).T  # the upper triangle needs no pivoting
    first, last = _lower_inverse(lower[:half, :half]), _lower_inverse(lower[half:, half:])
    corner = -last @ (lower[half:, :half] @ first)
    return xp.block([[first, xp.zeros_like(corner.T)], [corner, last]])


def _along_constant(data: Observations, gram: AnyArray) -> AnyArray:
    """A typical eigenvalue for the constant direction, which centring left with rounding error."""
    typical = float(data.xp.trace(gram)) / data.n
    return data.xp.outer(typical * data.constant, data.constant)


def _by_eigh(data: Observations, long: AnyArray, gram: AnyArray, cover: float) -> Path | None:
    xp = data.xp
    if data.wide and data.intercept:
        # Pushed below zero, the constant direction comes first and mixes with no other.
        values, short = xp.linalg.eigh(gram - _along_constant(data, gram))
        values, short = values[1:], short[:, 1:]
    else:
        values, short = xp.linalg.eigh(gram)
    values, scaled = np.maximum(np.asarray(values), 0), Product(long, short)
    largest = values[-1]
    small = int(np.sum(values + cover < RESOLUTION * largest))
    error = EPSILON * largest / (values[small] + cover)
    if small:
        data.check_outlier()
        # Rounding left a trace of the constant direction, which small directions would magnify.
        long = long @ short if data.wide else data.without_constant(long @ short)
        long, short = _separate(long, short, values, small)
        remainder = long[:, :small].T @ long[:, :small]
        if _is_rounding(data, remainder):
            values, short, scaled = values[small:], short[:, small:], Product(long[:, small:])
        else:
            lower, turn = xp.linalg.eigh(remainder)
            values[:small] = np.maximum(np.asarray(lower), 0)
            floor = max(RESOLUTION * values[small - 1], SECOND_RESOLUTION * largest)
            if values[0] + cover < floor:
                return None
            corner = xp.zeros((small, len(values) - small))
            mixing = xp.block([[turn, corner], [corner.T, xp.eye(len(values) - small)]])
            short, scaled, error = short @ mixing, Product(long, mixing), TOLERANCE / 2
    if data.wide:
        return Path(data, values, Product(short), scaled, error)
    roots = xp.sqrt(xp.asarray(values))[None]
    if len(values) < data.p:  # a constant column gets no coefficient, not even rounding error
        short = short * (data.spreads > 0)[:, None]
    return Path(data, values, scaled.then(xp.diag(1 / roots[0])), Product(short * roots), error)


def _separate(
    long: AnyArray, short: AnyArray, values: np.ndarray, small: int
) -> tuple[AnyArray, AnyArray]:
    """Turn the first `small` directions, by tiny angles, until they hold none of the others."""
    xp = long.__array_namespace__()
    low, high = slice(small), slice(small, None)
    angles = long[:, high].T @ long[:, low] / xp.asarray(np.maximum(values[high], 1e-300))[:, None]
    return (
        xp.hstack([long[:, low] - long[:, high] @ angles, long[:, high]]),
        xp.hstack(
            [short[:, low] - short[:, high] @ angles, short[:, high] + short[:, low] @ angles.T]
        ),
    )


def _is_rounding(data: Observations, remainder: AnyArray) -> bool:
    """Whether these directions are negligible even beside the smallest column."""
    smallest = data.xp.min(data.xp.where(data.sizes > 0, data.sizes, np.inf))
    return bool(data.xp.diagonal(remainder).max() ** 0.5 <= data.rank_tolerance * smallest)
