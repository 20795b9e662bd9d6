"""Exact bias and variance of many ridge regressions at once, beside their theory.

Names are imported on first use, so that `import jaxridge` and `jaxridge --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

_HOMES = {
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


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"jaxridge.{home}"), name)
    if name in __all__:
        return import_module(f"jaxridge.{name}")
    raise AttributeError(f"module 'jaxridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
