"""One factorisation of the data, from which the fit at any penalty is a product of matrices."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxridge.estimators.device import AnyArray
from jaxridge.estimators.observations import Observations

# The largest estimated relative error of an eigenvalue that is accepted.
TOLERANCE = 1e-9


class Product(NamedTuple):
    """long @ mixing, left unmultiplied: a fit often needs it for only a few vectors."""

    long: AnyArray
    mixing: AnyArray | None = None

    def times(self, columns: AnyArray) -> AnyArray:
        return self.long @ (columns if self.mixing is None else self.mixing @ columns)

    def after(self, rows: AnyArray) -> AnyArray:
        """rows @ self."""
        return rows @ self.long if self.mixing is None else rows @ self.long @ self.mixing

    def dense(self) -> AnyArray:
        return self.long if self.mixing is None else self.long @ self.mixing


class Path:
    """With data.rows = U·S·Vᵀ, `values` is S², `left` is U and `right` is V·S.

    The coefficients at λ are right·diag(1/(values + λ))·Uᵀy. `error` estimates the relative error
    of `values` and the loss of orthogonality in U.
    """

    def __init__(
        self, data: Observations, values: np.ndarray, left: Product, right: Product, error: float
    ) -> None:
        self.data, self.values, self.left, self.right, self.error = data, values, left, right, error

    @property
    def pole(self) -> float:
        return -float(self.values.min(initial=np.inf))

    @property
    def interpolates(self) -> bool:
        """Whether the fit at λ = 0 reproduces any targets."""
        return len(self.values) >= self.data.dimension

    def admits(self, lams: np.ndarray) -> np.ndarray:
        """Which penalties lie above the pole by more than rounding."""
        return lams > self.pole * (1 - 1e-12)

    def gains(self, lams: np.ndarray) -> np.ndarray:
        """1/(values + λ), with a column for each penalty."""
        return 1 / (self.values[:, None] + lams[None])

    @cached_property
    def basis(self) -> AnyArray:
        return self.left.dense()

    def split(self, targets: AnyArray) -> tuple[AnyArray, AnyArray | None]:
        """Uᵀ·targets and what lies outside U, or None if nothing can."""
        inside = self.left.after(targets.T).T
        if self.interpolates and self.data.wide:
            return inside, None
        # The second pass removes what the first left behind, which may be most of a small residual.
        outside = self.data.without_constant(targets - self.left.times(inside))
        again = self.left.after(outside.T).T
        return inside + again, outside - self.left.times(again)

    def coefficients(self, targets: AnyArray, lams: np.ndarray) -> AnyArray:
        """(p, targets), for one penalty or for one to each target."""
        return self.right.times(self.data.xp.asarray(self.gains(lams)) * self.split(targets)[0])

    @cached_property
    def slack(self) -> np.ndarray:
        """One minus the leverage of each row at λ = 0; exactly 0 if the row is interpolated."""
        data, xp = self.data, self.data.xp
        if self.interpolates:
            return np.zeros(data.n)
        slack = np.array(1 - data.constant**2 - xp.einsum("ij,ij->i", self.basis, self.basis))
        # Near 0 that difference cancels, but the length of the row's own residual does not.
        close = np.flatnonzero(slack < np.clip(10 * self.error / TOLERANCE, 1e-4, 0.5))
        if len(close):
            units = (xp.arange(data.n)[:, None] == xp.asarray(close)[None]).astype(float)
            for _ in range(2):
                units = data.without_constant(units - self.basis @ (self.basis.T @ units))
            lengths = xp.linalg.norm(units, axis=0)
            # How far U moves when each column of X moves by a relative 1.
            mobility = xp.linalg.norm(
                data.sizes[:, None] * (self.right.dense() / xp.asarray(self.values)[None]), axis=0
            )
            noise = 1 + xp.linalg.norm(self.basis[close] * mobility[None], axis=1)
            slack[close] = xp.where(lengths > data.rank_tolerance * noise, lengths**2, 0)
        return slack


class FewPenalties(Path):
    """A path through some positive penalties only, for wide data.

    `left` holds an n×n root of (XXᵀ + λI)⁻¹ for each, side by side, and `values` names the penalty
    to which each of its columns belongs.
    """

    @property
    def pole(self) -> float:
        return 0.0

    def gains(self, lams: np.ndarray) -> np.ndarray:
        return (self.values[:, None] == lams[None]).astype(float)
