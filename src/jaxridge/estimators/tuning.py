"""Scoring every penalty, choosing one, and fitting with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxridge import checks
from jaxridge.estimators import held_out, penalties
from jaxridge.estimators.arrays import AnyArray
from jaxridge.estimators.device import arrays_for
from jaxridge.estimators.factoring import factor
from jaxridge.estimators.observations import Observations
from jaxridge.estimators.paths import Path, Split


@dataclass
class TunedRidge:
    """A fit and its error curve. The fields are the attributes of `RidgeCV` of the same names."""

    coef_: np.ndarray
    intercept_: Any
    alpha_: Any
    best_score_: Any
    alphas_: np.ndarray
    cv_errors_: np.ndarray
    cv_scores_: np.ndarray
    criterion_: str
    cv_results_: np.ndarray | None = None

    def predict(self, X: Any) -> np.ndarray:
        return checks.real_array("X", X, ndim=(2,)) @ self.coef_.T + self.intercept_


class Curves(NamedTuple):
    """Values at each penalty, with a row for each target or one for all."""

    errors: np.ndarray
    scores: np.ndarray
    rows: np.ndarray | None = None  # (n, targets, penalties), where they were asked for


@dataclass
class Task:
    """Checked input."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    intercept: bool
    per_target: bool
    use_gram: bool = True

    @property
    def Y(self) -> np.ndarray:
        return self.y.reshape(len(self.y), -1)


class Criterion(Protocol):
    @property
    def name(self) -> str: ...

    def curves(self, task: Task, path: Path, targets: Split, lams: np.ndarray) -> Curves:
        """At penalties that `path` admits; NaN where a fit to fewer rows is past its pole."""


@dataclass
class LeaveOneOut:
    """Exact leave-one-out or GCV, scored by squared error or by `scorer(predictions, truth)`."""

    gcv: bool = False
    scorer: Callable[[np.ndarray, np.ndarray], float] | None = None
    keep_rows: bool = False

    @property
    def name(self) -> str:
        return "GCV" if self.gcv else "leave-one-out"

    def curves(self, task: Task, path: Path, targets: Split, lams: np.ndarray) -> Curves:
        data, rows = path.data, None
        if data.n < 2:
            raise ValueError(f"{self.name} needs 2 rows of positive weight, but there is 1 sample.")
        if self.scorer is None and not self.keep_rows:
            few = targets if task.per_target else held_out.pooled(targets)
            sums = held_out.squared_errors(path, few, lams, self.gcv)
        else:
            rows = np.zeros((*task.Y.shape, len(lams)))
            rows[data.kept] = held_out.all_residuals(path, targets, lams, self.gcv)
            sums = np.einsum("itl,itl->tl", rows, rows)
        if not task.per_target:
            sums = sums.sum(axis=0, keepdims=True) / task.Y.shape[1]
        # scikit-learn's score divides by the number of rows, whatever their weights.
        errors, scores = sums / data.weights.sum(), -sums / len(task.X)
        if rows is None or self.scorer is None:
            return Curves(errors, scores, None if rows is None else np.square(rows, out=rows))
        _to_predictions(rows, task, path, targets, lams)
        for target, place in np.argwhere(np.isfinite(scores)):
            some = target if task.per_target or task.y.ndim == 1 else slice(None)
            scores[target, place] = self.scorer(rows[:, some, place], task.Y[:, some])
        return Curves(errors, scores, rows if self.keep_rows else None)


def tune_ridge(
    X: Any,
    y: Any,
    alphas: Any = None,
    *,
    fit_intercept: bool = True,
    alpha_per_target: bool = False,
) -> TunedRidge:
    """What `RidgeCV` finds by leave-one-out, without the cost of importing scikit-learn."""
    X, y = checks.real_array("X", X, ndim=(2,)), checks.real_array("y", y, ndim=(1, 2))
    if len(X) != len(y):
        raise ValueError(f"`X` has {len(X)} rows, but `y` has {len(y)}. Give one for each.")
    intercept = checks.flag("fit_intercept", fit_intercept)
    per_target = checks.flag("alpha_per_target", alpha_per_target)
    return tune(Task(X, y, None, intercept, per_target), alphas, LeaveOneOut())


def tune(task: Task, alphas: Any, criterion: Criterion) -> TunedRidge:
    given = None if alphas is None else checks.real_array("alphas", alphas, (0, 1)).flatten()
    count = task.Y.shape[1]
    with arrays_for(len(task.X), task.X.shape[1], count) as xp:
        data = Observations(task.X, task.weights, task.intercept, xp)
        exact = criterion.name == "leave-one-out"
        # An `eigh` costs six Cholesky factors, but folds and many targets get more use out of it.
        path = factor(data, given, task.use_gram, 4 if exact and 8 * count < data.n else 1)
        centred, mean = data.centre(task.Y)
        _check_targets(centred)
        targets = path.split(centred)
        del centred  # as large as y
        lams = penalties.default_grid(path, negative=exact) if given is None else given
        curves = _curves(task, criterion, path, targets, lams)
        if given is None and lams.min() < 0:
            places = penalties.best_with_evidence(curves.scores, lams, path, targets)
        else:
            places = penalties.best(curves.scores)
        coefficients = path.coefficients(targets, lams[places])
        intercept = np.array(mean - data.offset @ coefficients)
        coefficients = np.require(coefficients, requirements="W").T

    pick = slice(None) if task.per_target and count > 1 else 0
    scores = curves.scores[np.arange(len(places)), places]
    return TunedRidge(
        coef_=coefficients[0] if count == 1 else coefficients,
        intercept_=intercept.reshape(task.y.shape[1:])[()] if task.intercept else 0.0,
        alpha_=lams[places][pick],
        best_score_=scores if task.per_target and task.y.ndim == 2 else scores[0],
        alphas_=lams,
        cv_errors_=curves.errors[pick],
        cv_scores_=curves.scores[pick],
        criterion_=criterion.name,
        cv_results_=None if curves.rows is None else curves.rows.reshape(*task.y.shape, -1),
    )


def _check_targets(targets: AnyArray) -> None:
    size = max(float(targets.max()), -float(targets.min()))
    if size and not 1e-120 < size < 1e120:
        raise ValueError(
            f"The weighted, centred y reaches {size:.3g}, so its squared errors do not fit in "
            "float64. Rescale y."
        )


def _curves(
    task: Task, criterion: Criterion, path: Path, targets: Split, lams: np.ndarray
) -> Curves:
    """The criterion's curves, with infinite error wherever a fit is past its pole."""
    admitted = path.admits(lams)
    if not admitted.any():
        raise ValueError(
            f"No fit exists at or below the pole, {path.pole:.6g}, and the largest of `alphas` is "
            f"{lams.max():g}. Give larger penalties, or leave `alphas` out."
        )

    def widen(values: Any, filler: float) -> Any:
        if values is None or (admitted.all() and not np.isnan(values).any()):
            return values
        whole = np.full((*values.shape[:-1], len(lams)), filler)
        whole[..., admitted] = np.where(np.isnan(values), filler, values)
        return whole

    errors, scores, rows = criterion.curves(task, path, targets, lams[admitted])
    if not np.isfinite(scores).any(axis=1).all():
        raise ValueError(
            f"No penalty from {lams.min():g} to {lams.max():g} has a finite {criterion.name} "
            "score. Give larger penalties, since a fit to fewer rows may be past its pole, or a "
            "`scoring` that is defined on the held-out rows."
        )
    return Curves(widen(errors, np.inf), widen(scores, -np.inf), widen(rows, np.inf))


def _to_predictions(
    rows: np.ndarray, task: Task, path: Path, targets: Split, lams: np.ndarray
) -> None:
    """Turn weighted residuals into held-out predictions, in place."""
    data = path.data
    rows[data.kept] /= np.sqrt(data.weights)[:, None, None]
    np.subtract(task.Y[:, :, None], rows, out=rows)
    if task.weights is not None and not task.weights.all():  # these rows were never in the fit
        unused = task.weights == 0
        guesses = held_out.predictions(path, targets, lams, task.X[unused])
        rows[unused] = guesses.T + data.centre(task.Y)[1][None, :, None]
