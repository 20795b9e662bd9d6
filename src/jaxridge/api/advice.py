"""What the theory says of one problem at one sample size, in plain words."""

import math
from dataclasses import dataclass

import numpy as np

from jaxridge import checks
from jaxridge.api.optimum import predicted_optimum
from jaxridge.api.predictions import bounds
from jaxridge.problem import Problem

_CANDIDATE_SPLITS = 200
_HARMLESS = 0.25  # interpolation is called benign if it adds less than this share of the noise


@dataclass(frozen=True)
class Advice:
    """Printing it gives a few sentences. Risks and `best_lam` come from the equivalents."""

    n: int
    k_star: float  # at λ = 0; NaN if there is none
    tail_ratio: float  # r_k = S/λ_{k+1}, at k*
    tail_rank: float  # R_k = S²/Q, at k*
    regime: str  # of Theorem 7: "1", "2a" or "2b"
    split: int  # at which that regime holds with the least rate
    prescribed_lam: float
    best_lam: float
    pole: float
    best_risk: float
    risk_at_zero: float
    unit_variance_at_zero: float
    null_risk: float
    interpolates: bool  # whether λ = 0 fits the training data exactly

    def __str__(self) -> str:
        return "\n".join([self._split(), self._regime(), self._zero(), self._best()])

    def _split(self) -> str:
        if math.isnan(self.k_star):
            return "There is no k* at λ = 0: no tail is heavy enough to act as a penalty."
        verdict = "which is not below n" if self.k_star >= self.n else f"against n = {self.n}"
        return (
            f"k* = {self.k_star:.0f}, {verdict}. Past it the effective ranks are "
            f"r = {self.tail_ratio:.4g} and R = {self.tail_rank:.4g}."
        )

    def _regime(self) -> str:
        meaning = {
            "1": "the tail is light, so Theorem 7 prescribes",
            "2a": "the tail regularises by itself, so Theorem 7 is content with",
            "2b": "the tail regularises more than is needed, so Theorem 7 also allows",
        }[self.regime]
        return f"Regime {self.regime} at k = {self.split}: {meaning} λ = {self.prescribed_lam:.4g}."

    def _zero(self) -> str:
        if math.isnan(self.risk_at_zero):
            return "At λ = 0 there is no prediction: the eigenvalues fall below float64's range."
        if math.isinf(self.risk_at_zero):
            return "At λ = 0 the predicted risk is unbounded."
        if not self.interpolates:
            verdict = "λ = 0 is least squares, which does not interpolate"
        elif self.unit_variance_at_zero >= _HARMLESS:
            verdict = "Interpolation is not benign"
        elif self.risk_at_zero > self.null_risk / 2:
            verdict = "Interpolation does little harm but learns little"
        else:
            verdict = "Interpolation is benign"
        return (
            f"{verdict}: it passes on {self.unit_variance_at_zero:.3g} of the noise variance, and "
            f"its predicted risk is {self.risk_at_zero:.4g}."
        )

    def _best(self) -> str:
        if math.isinf(self.best_lam):
            return f"No penalty beats predicting zero, whose risk is {self.null_risk:.4g}."
        sign = "negative" if self.best_lam < 0 else "positive" if self.best_lam > 0 else "zero"
        return (
            f"The predicted best penalty is {sign}, λ = {self.best_lam:.5g} (the pole is at "
            f"{self.pole:.5g}), with risk {self.best_risk:.4g} against {self.null_risk:.4g} for "
            "predicting zero."
        )


def advise(problem: Problem, *, n: int, b: float = 1.0) -> Advice:
    """Whether interpolation is benign, the regime, and the best penalty, without sampling."""
    n = checks.integer("n", n, 1)
    k_star = float(bounds(problem, n=n, lam=0.0, b=b).k_star)
    deepest = min(n, problem.spectrum.support) - 1
    candidates = np.round(np.geomspace(1, deepest + 1, _CANDIDATE_SPLITS)) - 1
    splits = np.unique(np.append(candidates, np.nan_to_num(k_star)))
    table = bounds(problem, n=n, lam=0.0, k=splits, b=b)
    at = table.sel(k=np.nan_to_num(k_star))
    ranks = (n * float(at.rho), float(at.tail_rank))
    tail_ratio, tail_rank = (math.nan, math.nan) if math.isnan(k_star) else ranks
    rates = {
        name: table[f"bias_rate_regime_{name}"] + table[f"variance_rate_regime_{name}"]
        for name in (("2a", "2b") if k_star < n else ("1",))
    }
    if "2b" in rates:
        rates["2b"] = rates["2b"].where(table.lam_regime_2b < 0)
    stacked = np.array(list(rates.values()))
    row, column = np.unravel_index(np.nanargmin(stacked), stacked.shape)
    regime, at = list(rates)[row], table.isel(k=column)
    prescribed = 0.0 if regime == "2a" else float(at[f"lam_regime_{regime}"])
    optimum, pole = predicted_optimum(problem, n)
    unit_noise = Problem(problem.spectrum, problem.signal)
    unit_variance = float(bounds(unit_noise, n=n, lam=0.0).variance_equivalent)
    lost = math.isnan(unit_variance) and bool(problem.spectrum.underflows_before(math.inf))
    return Advice(
        n=n,
        k_star=k_star,
        tail_ratio=tail_ratio,
        tail_rank=tail_rank,
        regime=regime,
        split=int(at.k),
        prescribed_lam=prescribed,
        best_lam=optimum.lam,
        pole=pole,
        best_risk=optimum.risk,
        risk_at_zero=math.nan if lost else optimum.risk_at_zero,
        unit_variance_at_zero=unit_variance,
        null_risk=problem.null_risk,
        interpolates=n <= (problem.p if lost else problem.spectrum.support),
    )
