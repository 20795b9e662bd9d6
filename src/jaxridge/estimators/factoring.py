"""The quickest factorisation that is accurate for the data and the penalties at hand.

A Gram matrix squares the condition number, so each route that forms one checks its own error and
gives way to the next. The last is an SVD.
"""

from collections.abc import Iterator

import numpy as np

from jaxridge.estimators import graded, svd
from jaxridge.estimators.cholesky import by_cholesky
from jaxridge.estimators.gram import SECOND_RESOLUTION, by_eigh
from jaxridge.estimators.observations import Observations
from jaxridge.estimators.paths import TOLERANCE, Path, Product


def factor(
    data: Observations, lams: np.ndarray | None, use_gram: bool = True, most_shifts: int = 1
) -> Path:
    """A path that is accurate at `lams`, or from a little below zero upwards if they are None.

    Up to `most_shifts` penalties may each get a factorisation of their own.
    """
    if use_gram:
        attempts = _wide(data, lams, most_shifts) if data.wide else _tall(data)
        path = next(filter(None, attempts), None)
        if path is not None and (lams is None or not _too_near_pole(path, lams)):
            return path
    data.check_scale()
    data.check_outlier()
    return svd.by_svd(data)


def _wide(data: Observations, lams: np.ndarray | None, most_shifts: int) -> Iterator[Path | None]:
    # The wide formulas can do without the small eigenvalues when a penalty covers them.
    cover = 0 if lams is None else max(lams.min(), 0)
    if graded.looks_graded(data, cover):
        data.check_scale()
        yield graded.by_grading(data)
    if (gram := data.gram()) is not None:
        if lams is not None and cover and len(lams) <= most_shifts and data.n >= 32 * len(lams):
            yield by_cholesky(data, gram, np.unique(lams))
        yield by_eigh(data, gram, cover)


def _tall(data: Observations) -> Iterator[Path | None]:
    if (gram := data.gram()) is None:
        return
    energies = np.asarray(gram.diagonal())
    if energies[energies > 0].min() > SECOND_RESOLUTION * energies.max():
        yield by_eigh(data, gram)
    # Often the only trouble with a tall table is that its columns have different units.
    if unit := by_eigh(data.at_unit_length(), gram / data.scales[:, None] / data.scales[None]):
        yield _in_own_units(data, unit)


def _in_own_units(data: Observations, unit: Path) -> Path:
    """The path of tall data, from that of its columns at unit length."""
    xp, core = data.xp, unit.right.dense().T * data.sizes[None]
    found = graded.decompose(core, data.sizes)
    if found is None:
        values, left, right = svd.by_jacobi(np.asarray(core), data)
        found = graded.Graded(values, xp.asarray(left), Product(xp.asarray(right)), error=0)
    error = max(unit.error, found.error)
    return Path(data, found.values, unit.left.then(found.left), found.right, error)


def _too_near_pole(path: Path, lams: np.ndarray) -> bool:
    negative = lams[lams < 0]
    if not len(negative) or not len(path.values):
        return False
    margins = 1 - negative / path.pole
    return bool(np.any((margins > -path.error) & (margins < path.error / TOLERANCE)))
