"""The error curve of a fit to real data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

# Errors beyond this multiple of the largest at a positive penalty are left above the frame.
HEADROOM = 2


def error_curve(estimator: Any, ax: Axes | None = None) -> Axes:
    """Held-out error against the penalty, for a fitted `RidgeCV` or the result of `tune_ridge`.

    The chosen penalty is marked, and any that is past the pole is crossed. With a penalty for each
    target there is a curve for each. The λ axis is logarithmic on both sides of a linear stretch
    around zero.
    """
    if not hasattr(estimator, "cv_errors_"):
        raise ValueError(
            f"This {type(estimator).__name__} has no error curve. Pass a `jaxridge.RidgeCV` on "
            "which `fit` has been called."
        )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    lams, first = np.unique(estimator.alphas_, return_index=True)
    errors = np.atleast_2d(estimator.cv_errors_)[:, first]
    chosen = np.atleast_1d(estimator.alpha_)
    shown = np.where(np.isfinite(errors), errors, np.nan)
    ax.plot(lams, shown.T, marker=".", markersize=4, alpha=1 if len(errors) <= 10 else 0.3)
    fitted = np.isfinite(errors).any(axis=0)
    scale_through_zero(ax, lams, lams[fitted].min())
    label = f"chosen λ = {chosen[0]:.4g}" if len(chosen) == 1 else "chosen λ"
    lowest = errors[np.arange(len(errors)), np.searchsorted(lams, chosen)]
    ax.plot(chosen, lowest, "o", color="black", fillstyle="none", markersize=9, label=label)
    beyond = lams[~fitted]
    if len(beyond):
        top: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "label": "past the pole"}
        ax.plot(beyond, np.full(len(beyond), 0.97), "x", color="firebrick", **top)
    _scale_errors(ax, shown, lams, lowest.max())
    ax.set_xlabel("penalty λ")
    ax.set_ylabel(f"{estimator.criterion_} mean squared error")
    ax.legend(frameon=False)
    return ax


def scale_through_zero(ax: Axes, lams: np.ndarray, least_fitted: float) -> None:
    sizes = abs(lams[lams != 0])
    if lams.min() <= 0 <= lams.max():
        ax.axvline(0, color="0.8", linewidth=1, zorder=0)
    if not len(sizes) or sizes.max() < 100 * sizes.min():
        return
    if lams.min() > 0:
        ax.set_xscale("log")
        return
    # A penalty far smaller than the way to the pole acts like zero.
    threshold = 10 ** np.floor(np.log10(max(sizes.min(), -least_fitted)))
    decades = np.log10(sizes.max() / threshold)
    ax.set_xscale("symlog", linthresh=threshold, linscale=max(1, decades / 8))
    powers = threshold * 10 ** np.arange(0, decades + 1e-9, decades // 6 + 1)
    ticks = np.concatenate([-powers, [0], powers])
    ax.set_xticks(ticks[(ticks >= lams.min()) & (ticks <= lams.max())])


def _scale_errors(ax: Axes, errors: np.ndarray, lams: np.ndarray, chosen: float) -> None:
    low, high = np.nanmin(errors), np.nanmax(errors)
    ceiling = HEADROOM * np.nanmax(errors[:, lams > 0], initial=chosen)
    if low > 0 and min(high, ceiling) > 10 * low:
        ax.set_yscale("log")
    if high > ceiling > low:
        ax.set_ylim(0.9 * low, ceiling)
