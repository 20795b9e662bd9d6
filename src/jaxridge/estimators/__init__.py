"""Ridge fits to real data, with the penalty chosen by cross-validation.

Names are imported on first use, so that `tune_ridge` loads neither scikit-learn nor JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxridge.estimators.group import GroupRidgeCV
    from jaxridge.estimators.ridge import RidgeCV
    from jaxridge.estimators.tuning import TunedRidge, tune_ridge

__all__ = ["GroupRidgeCV", "RidgeCV", "TunedRidge", "tune_ridge"]

_HOMES = {
    "GroupRidgeCV": "group",
    "RidgeCV": "ridge",
    "TunedRidge": "tuning",
    "tune_ridge": "tuning",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
