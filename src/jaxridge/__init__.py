"""Exact bias and variance of many ridge regressions at once, beside their theory.

Names are imported on first use, so that `import jaxridge` and `jaxridge --help` stay quick.
"""

from typing import TYPE_CHECKING

from jaxridge import lazy

if TYPE_CHECKING:
    from jaxridge import designs, kernels, plot, signals, spectra
    from jaxridge.api.advice import advise
    from jaxridge.api.families import sweep_many
    from jaxridge.api.optimum import best_lam, lam_grid
    from jaxridge.api.predictions import bounds, mixture_weights
    from jaxridge.api.simulation import draw, evaluate, plan, sweep
    from jaxridge.api.storage import load, save
    from jaxridge.api.summary import summarize
    from jaxridge.estimators import GroupRidgeCV, RidgeCV
    from jaxridge.problem import Problem

__version__ = "0.1.0"

__all__ = [
    "GroupRidgeCV",
    "Problem",
    "RidgeCV",
    "advise",
    "best_lam",
    "bounds",
    "designs",
    "draw",
    "evaluate",
    "kernels",
    "lam_grid",
    "load",
    "mixture_weights",
    "plan",
    "plot",
    "save",
    "signals",
    "spectra",
    "summarize",
    "sweep",
    "sweep_many",
]

_HOMES: dict[str, tuple[str, ...]] = {
    "api.advice": ("advise",),
    "api.families": ("sweep_many",),
    "api.optimum": ("best_lam", "lam_grid"),
    "api.predictions": ("bounds", "mixture_weights"),
    "api.simulation": ("draw", "evaluate", "plan", "sweep"),
    "api.storage": ("load", "save"),
    "api.summary": ("summarize",),
    "estimators": ("GroupRidgeCV", "RidgeCV"),
    "problem": ("Problem",),
}
_HOMES |= dict.fromkeys(("designs", "kernels", "plot", "signals", "spectra"), ())
__getattr__ = lazy.exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
