"""`GroupRidgeCV`: a penalty for each group of features, by descent on the leave-one-out error."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxridge import checks
from jaxridge.estimators.device import full_precision
from jaxridge.estimators.linear import LinearRegressor
from jaxridge.estimators.observations import Observations
from jaxridge.estimators.tuning import LeaveOneOut, Task, tune
from jaxridge.kernels import leave_one_out

# Tethers towards equal penalties: one that only keeps them finite, and one that holds them equal.
LOOSE, TIGHT = 0.05, 100.0


class GroupRidgeCV(LinearRegressor):
    """Ridge regression with one positive penalty for each group of features.

    It minimises ‖y − Xw‖² + Σ_g alpha_g·‖w_g‖². Optax's L-BFGS tunes the penalties on the gradient
    of the exact leave-one-out error. Left to itself that overfits when groups are many, so the
    search starts from an estimate by Gaussian marginal likelihood and is tethered to it. Its error
    is never above that of the best single positive penalty on `RidgeCV`'s default grid.

    Parameters
    ----------
    groups : 1-D array of labels, optional
        The group of each column of X. By default all columns form one group.
    fit_intercept : bool
        Whether to fit an intercept, which is not penalised.
    alpha_per_target : bool
        Whether each target has its own penalties, at the cost of one search for each.
    tether : float
        The search minimises n·log(error) + tether·‖log(alpha/start)‖². With 0 it finds a local
        minimum of the leave-one-out error alone.
    max_iter : int
        The most steps of L-BFGS.
    tol : float
        The search stops when no derivative of that, over n, in a log-penalty exceeds this.

    Attributes
    ----------
    coef_, intercept_
        As in `RidgeCV`.
    groups_ : (n_groups,)
        The sorted labels.
    alpha_ : (n_groups,), or (n_targets, n_groups) with `alpha_per_target`
        Their penalties.
    best_score_ : float, or (n_targets,) with `alpha_per_target`
        Minus the leave-one-out error, as in `RidgeCV`. Many groups make it optimistic.
    n_iter_ : int
        The steps taken by the longest search.
    """

    def __init__(
        self,
        groups: Any = None,
        *,
        fit_intercept: bool = True,
        alpha_per_target: bool = False,
        tether: float = 4.0,
        max_iter: int = 300,
        tol: float = 1e-4,
    ) -> None:
        self.groups = groups
        self.fit_intercept = fit_intercept
        self.alpha_per_target = alpha_per_target
        self.tether = tether
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune the penalties and fit."""
        intercept = checks.flag("fit_intercept", self.fit_intercept)
        task = Task(*self._checked(X, y, sample_weight), intercept, per_target=False)
        limits = checks.integer("max_iter", self.max_iter, 1), checks.real("tol", self.tol, above=0)
        tether = checks.real("tether", self.tether, at_least=0)
        apart = checks.flag("alpha_per_target", self.alpha_per_target) and task.Y.shape[1] > 1
        self.groups_, group = _labels(self.groups, task.X.shape[1])
        with full_precision():
            search = _Search(task, group, tether, limits)
            fits = [search.best_fit(y) for y in (task.Y.T if apart else [task.y])]
        fit = _Fit(*map(np.stack, zip(*fits, strict=True))) if apart else fits[0]
        self.coef_, self.alpha_, self.best_score_ = fit.coefficients, fit.lams, fit.score
        self.intercept_ = fit.intercept if intercept else 0.0
        self.n_iter_ = int(np.max(fit.steps))
        if self.n_iter_ == self.max_iter:
            message = f"The penalties still moved after `max_iter={self.max_iter}` steps. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self


def _labels(groups: Any, p: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each column's place among them."""
    labels = np.zeros(p, int) if groups is None else np.asarray(groups, dtype=object)
    if isinstance(groups, Mapping) or labels.shape != (p,) or any(map(np.ndim, labels)):
        raise ValueError(
            f"`groups` must hold one label for each of the {p} columns of X, like [0, 0, 1], but "
            f"it is a {type(groups).__name__} of shape {labels.shape}."
        )
    missing = [
        j for j, label in enumerate(labels) if label is None or str(label) in ("nan", "<NA>")
    ]
    if missing:
        raise ValueError(f"`groups[{missing[0]}]` is missing. Give every column a group.")
    return np.unique(np.array(labels.tolist()), return_inverse=True)


class _Fit(NamedTuple):
    coefficients: np.ndarray
    intercept: Any
    lams: np.ndarray
    score: Any
    steps: Any


class _Search:
    """The features, prepared once for the kernel, with each group scaled to the same energy."""

    def __init__(
        self, task: Task, group: np.ndarray, tether: float, limits: tuple[int, float]
    ) -> None:
        self.task, self.group, self.tether, self.limits = task, group, tether, limits
        self.data = data = Observations(task.X, task.weights, task.intercept)
        data.check_scale(float(np.sum(data.spreads**2)))
        energies = np.bincount(group, data.spreads**2) / data.n
        self.units = np.where(energies > 0, energies, 1)
        self.constant = _padded(data.constant)
        X = _padded(data.rows / np.sqrt(self.units)[group][None])
        self.grouped = jax.device_put(_grouped(X, group))

    def best_fit(self, y: np.ndarray) -> _Fit:
        common, grid = self._best_multiple(y, self.units)
        # At the ends of the grid the criteria are flat, and their gradients say nothing.
        log_lams = np.full(len(self.units), np.log(np.clip(common, 100 * grid[0], grid[-1] / 1000)))
        log_lams, longest = self._descend(y, log_lams)
        equal = np.ones_like(self.units)
        candidates = np.exp(log_lams) * self.units, self._best_multiple(y, equal)[0] * equal
        return max((self._fit(y, lams, longest) for lams in candidates), key=lambda fit: fit.score)

    def _descend(self, y: np.ndarray, log_lams: np.ndarray) -> tuple[np.ndarray, int]:
        """The tuned log-penalties, and the most steps that any stage took."""
        targets = self.data.centre(y.reshape(len(y), -1))[0]
        if not targets.any():  # a constant, which all penalties fit exactly
            return log_lams, 0
        targets, dimension = _padded(targets / abs(targets).max()), self.data.dimension

        def descend(start: Any, tether: float, by_likelihood: bool = True) -> Any:
            objective = leave_one_out.Objective(
                self.grouped, self.constant, targets, dimension, by_likelihood, start, float(tether)
            )
            return jax.device_get(leave_one_out.minimise(objective, *self.limits))

        alike, apart = descend(log_lams, TIGHT), descend(log_lams, LOOSE)
        # Groups that are really alike still gain about 1 each in this likelihood-ratio statistic.
        # The nearer the gain is to that, the harder they are pulled together.
        gain = np.fmax(dimension * (alike.criterion - apart.criterion), 1e-9)
        chance = (len(log_lams) - 1) / gain
        likely = descend(apart.log_lam, min(LOOSE + 3 * chance**4, TIGHT))
        tuned = descend(likely.log_lam, self.tether, by_likelihood=False)
        return tuned.log_lam, max(int(stage.steps) for stage in (alike, apart, likely, tuned))

    def _best_multiple(self, y: np.ndarray, lams: np.ndarray) -> tuple[float, np.ndarray]:
        """The best positive factor for `lams`, and all that were tried."""
        tuned = tune(self._scaled(y, lams), None, LeaveOneOut())
        positive = tuned.alphas_ > 0
        grid = tuned.alphas_[positive]
        return grid[np.argmax(tuned.cv_scores_[positive])], grid

    def _fit(self, y: np.ndarray, lams: np.ndarray, steps: int) -> _Fit:
        """By `RidgeCV`'s checked route: a penalty of λ is one of 1 on a column divided by √λ."""
        tuned = tune(self._scaled(y, lams), 1.0, LeaveOneOut())
        coefficients = tuned.coef_ / np.sqrt(lams)[self.group]
        return _Fit(coefficients, tuned.intercept_, lams, tuned.best_score_, steps)

    def _scaled(self, y: np.ndarray, lams: np.ndarray) -> Task:
        return replace(self.task, X=self.task.X / np.sqrt(lams)[self.group][None], y=y)


def _grouped(X: Any, group: Any) -> leave_one_out.Grouped:
    """The form with the cheapest step, among those that take a few times the memory of X."""
    (n, p), count = X.shape, group.max() + 1
    if p < 0.7 * n:
        return leave_one_out.Tall(X, X.T @ X, group)
    if count * n > 8 * p:
        return leave_one_out.Wide(X, group)
    parts = (X[:, group == g] for g in range(count))
    grams: Any = np.stack([part @ part.T for part in parts])
    return leave_one_out.Stacked(grams)


def _padded(rows: np.ndarray) -> Any:
    """With rows of zeros up to a round length, so that the folds of one table share a program."""
    step = 2 ** max(len(rows).bit_length() - 4, 4)
    return np.pad(rows, [(0, -len(rows) % step)] + [(0, 0)] * (rows.ndim - 1))
