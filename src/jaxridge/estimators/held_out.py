"""Leave-one-out residuals for many penalties and targets, a cache-sized block at a time.

With U and d from the path, w = 1/(d + λ), and s one minus the leverage at λ = 0, row i has

    eᵢ = (y⊥ᵢ + λ·Σⱼ Uᵢⱼ wⱼ (Uᵀy)ⱼ) / (sᵢ + λ·Σⱼ Uᵢⱼ² wⱼ).

Neither sum cancels as λ → 0. Where sᵢ = 0 so is y⊥ᵢ, and λ divides out: that carries the formula
through zero and below. Residuals are those of the weighted rows, so they hold the factor √wᵢ.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxridge.estimators.device import AnyArray, block_entries, blocks
from jaxridge.estimators.factoring import factor
from jaxridge.estimators.observations import Observations
from jaxridge.estimators.paths import Path, Split


class Gains(NamedTuple):
    """A path's gains as shapes @ mixing.

    1/(d + λ) is so smooth that a dozen or two shapes give a thousand penalties to rounding error,
    and the costly products are then needed only for the shapes.
    """

    shapes: AnyArray
    mixing: AnyArray | None

    @classmethod
    def of(cls, gains: np.ndarray, vectors: int, xp: Any) -> "Gains":
        """For use with this many pairs of a row and a target."""
        m, count = gains.shape
        if min(m, count) >= 16 and vectors > 200 * min(m, count):
            peaks = gains.max(axis=0, keepdims=True)
            heights = (gains / peaks).max(axis=1, keepdims=True)
            shapes, strengths, mixing = np.linalg.svd(gains / peaks / heights, full_matrices=False)
            rank = int(np.sum(strengths > 1e-15 * strengths[0]))
            shapes, mixing = heights * shapes[:, :rank] * strengths[:rank], mixing[:rank] * peaks
            cheaper = rank * (m + count) < 0.8 * m * count
            if cheaper and np.all(abs(shapes @ mixing - gains) <= 1e-12 * gains):
                return cls(xp.asarray(shapes), xp.asarray(mixing))
        return cls(xp.asarray(gains), None)

    def between(self, rows: AnyArray, inside: AnyArray | None = None) -> AnyArray:
        """Σⱼ rows[i, j]·inside[j, t]·gains[j, l], as (i, t, l). `inside` defaults to ones."""
        (m, count), targets = self.shapes.shape, 1 if inside is None else inside.shape[1]
        damped = self.shapes if inside is None else inside[:, :, None] * self.shapes[:, None]
        sums = (rows @ damped.reshape(m, targets * count)).reshape(-1, count)
        sums = sums if self.mixing is None else sums @ self.mixing
        return sums.reshape(len(rows), targets, -1)


def tiles(n: int, targets: int, penalties: int, xp: Any) -> tuple[list[slice], list[slice]]:
    """Blocks of rows and of targets whose values at every penalty make one temporary."""
    room = max(block_entries(xp) // penalties, 512)
    rows = blocks(n, min(max(room // targets, 512), block_entries(xp) // 512))
    return rows, blocks(targets, room // rows[0].stop)


def residual_blocks(
    path: Path, targets: Split, lams: np.ndarray, gcv: bool = False
) -> Iterator[tuple[slice, slice, AnyArray]]:
    """Rows, targets, and their residuals as (row, target, penalty), for penalties the path admits.

    A residual is NaN where the fit without its row is past its own pole. `gcv` gives every row the
    mean leverage in place of its own.
    """
    xp, n, (inside, outside) = path.data.xp, path.data.n, targets
    gains, lam = Gains.of(path.gains(lams), n * inside.shape[1], xp), xp.asarray(lams)[None]
    row_blocks, target_blocks = tiles(n, inside.shape[1], len(lams), xp)
    for rows in row_blocks:
        basis = path.left.dense(rows)
        if gcv:
            slack = xp.full((len(basis), 1), max(path.data.dimension - len(path.values), 0) / n)
            squares = path.squared_lengths[None] / n
        else:
            slack, squares = xp.asarray(path.slack(rows, basis))[:, None], basis**2
        doubtful = [] if gcv else path.unresolved(rows, squares, slack[:, 0], lams.min()).tolist()
        refits = {i: _by_refit(path, targets, lams, rows.start + i) for i in doubtful}
        free = slack > 0
        strength = lam if xp.all(free) else xp.where(free, lam, 1)
        divisor = slack + strength * gains.between(squares)[:, 0]
        if lams.min() < 0 or refits:
            divisor = xp.where(divisor > 0, divisor, np.nan)
        for some in target_blocks:
            residuals = gains.between(basis, inside[:, some])
            if outside is not None:
                residuals *= strength[:, None]
                residuals += (outside[rows, some] * free)[:, :, None]
            residuals /= divisor[:, None]
            for i, refit in refits.items():
                here = (xp.arange(len(basis)) == i)[:, None, None]
                residuals = xp.where(here, refit[None, some], residuals)
            yield rows, some, residuals


def _by_refit(path: Path, targets: Split, lams: np.ndarray, row: int) -> AnyArray:
    """One row's residuals as (target, penalty), from a factorisation of the other rows."""
    data, xp = path.data, path.data.xp
    X, weights = data.X[data.kept], np.where(np.arange(data.n) == row, 0, data.weights)
    Y = path.left.times(targets.inside) + (0 if targets.outside is None else targets.outside)
    Y /= xp.asarray(np.sqrt(data.weights))[:, None]
    others = factor(Observations(X, weights, data.intercept, xp), lams)
    centred, mean = others.data.centre(Y)
    features = others.right.after(X[row][None] - others.data.offset[None])
    gains = Gains(xp.asarray(others.gains(np.where(others.admits(lams), lams, np.nan))), None)
    guesses = gains.between(features, others.split(centred).inside)[0]
    return data.weights[row] ** 0.5 * ((Y[row] - mean)[:, None] - guesses)


def all_residuals(path: Path, targets: Split, lams: np.ndarray, gcv: bool = False) -> np.ndarray:
    """`residual_blocks`, put together on the host."""
    residuals = np.empty((path.data.n, targets.inside.shape[1], len(lams)))
    for rows, some, block in residual_blocks(path, targets, lams, gcv):
        residuals[rows, some] = block
    return residuals


def squared_errors(path: Path, targets: Split, lams: np.ndarray, gcv: bool) -> np.ndarray:
    """The sums over rows of the squared residuals, as (target, penalty)."""
    sums = np.zeros((targets.inside.shape[1], len(lams)))
    for _, some, block in residual_blocks(path, targets, lams, gcv):
        sums[some] += np.asarray(path.data.xp.einsum("itl,itl->tl", block, block))
    return sums


def pooled(targets: Split) -> Split:
    """Fewer targets, on which every linear fit has the same total squared error in each row."""
    inside, outside = targets
    xp, parts = inside.__array_namespace__(), [part for part in targets if part is not None]
    height, count = sum(map(len, parts)), inside.shape[1]
    if count < 1.5 * height:
        return targets
    root = xp.zeros((0, height))
    for some in blocks(count, 32 * height):
        more = xp.concatenate([part[:, some] for part in parts]).T
        root = xp.linalg.qr(xp.concatenate([root, more]), mode="r")
    return Split(root.T[: len(inside)], None if outside is None else root.T[len(inside) :])
