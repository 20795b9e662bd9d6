"""What counts as evidence for a claim, and the rules that turn it into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

LEVEL = 0.9  # the quantile over seeds that stands for "with high probability", and that gives L
SPAN = 8  # n must grow by this factor before a constant is judged
MAX_DRIFT = 0.25  # a constant may move against its claim no faster than this power of n


@dataclass(frozen=True)
class Constant:
    """Truth over rate at each n. The claim is truth ≲ L^power · rate, or ≳ if not `upper`."""

    name: str
    n: np.ndarray
    plain: np.ndarray
    L: np.ndarray
    power: int
    upper: bool

    @classmethod
    def of(
        cls, name: str, ratio: xr.DataArray, condition: xr.DataArray, power: int, upper: bool = True
    ) -> "Constant":
        """From each seed's truth over rate, taking the quantile that is hard on the claim."""
        plain = _quantile(ratio, high=upper)
        return cls(name, ratio.n.values, plain, _quantile(condition, high=True), power, upper)

    @property
    def with_L(self) -> np.ndarray:
        return self.plain / self.L**self.power

    @property
    def drifts(self) -> np.ndarray:
        """The fitted powers of n in the constant, without and with L; NaN where it has none."""
        table = np.array([self.plain, self.with_L])
        logs = np.log(np.where(np.isfinite(table) & (table > 0), table, np.nan))
        centred = np.log(self.n) - np.log(self.n).mean()
        return logs @ centred / (centred @ centred)

    @property
    def holds(self) -> bool:
        # As L ≥ 1, the rate without it is the stronger claim, so either form will do. An L that
        # is still settling would otherwise pass for drift. An infinite L supports nothing.
        against = np.min(self.drifts if self.upper else -self.drifts)
        return bool(self.n.max() >= SPAN * self.n.min() and against <= MAX_DRIFT)


@dataclass(frozen=True)
class Check:
    """A statement with no hidden constant, and what was found."""

    statement: str
    found: str
    holds: bool


@dataclass(frozen=True)
class Claim:
    title: str
    statement: str
    figure: Figure
    caption: str
    constants: Sequence[Constant] = ()
    checks: Sequence[Check] = ()
    unjudged: Sequence[Constant] = ()  # how tight an exact inequality is

    @property
    def holds(self) -> bool:
        evidence: list[Constant | Check] = [*self.constants, *self.checks]
        return bool(evidence) and all(item.holds for item in evidence)


def at_most(statement: str, pairs: Sequence[tuple[xr.DataArray, xr.DataArray]]) -> Check:
    """Whether left ≤ right in every cell where the right is finite, and there is such a cell."""
    sides = [xr.broadcast(*pair) for pair in pairs]
    left, right = (np.concatenate([side[i].values.ravel() for side in sides]) for i in (0, 1))
    left, right = left[np.isfinite(right)], right[np.isfinite(right)]
    violations = np.count_nonzero(~(left <= right))
    with np.errstate(all="ignore"):
        closest = np.nanmax(left / right, initial=0)
    found = f"{violations} violations in {len(left):,} cells; the largest ratio is {closest:.3g}"
    return Check(statement, found, len(left) > 0 and violations == 0)


def _quantile(values: xr.DataArray, high: bool) -> np.ndarray:
    """An order statistic, which an infinite seed cannot turn into NaN."""
    table = values.transpose("n", "seed").values
    if high:
        return np.quantile(table, LEVEL, axis=1, method="higher")
    return -np.quantile(-table, LEVEL, axis=1, method="higher")
