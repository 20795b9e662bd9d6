"""Ridge fits to real data, with the penalty chosen by cross-validation.

Names are imported on first use, so that `tune_ridge` loads neither scikit-learn nor JAX.
"""

from typing import TYPE_CHECKING

from jaxridge import lazy

if TYPE_CHECKING:
    from jaxridge.estimators.group import GroupRidgeCV
    from jaxridge.estimators.ridge import RidgeCV
    from jaxridge.estimators.tuning import TunedRidge, tune_ridge

__all__ = ["GroupRidgeCV", "RidgeCV", "TunedRidge", "tune_ridge"]

_HOMES: dict[str, tuple[str, ...]] = {
    "group": ("GroupRidgeCV",),
    "ridge": ("RidgeCV",),
    "tuning": ("TunedRidge", "tune_ridge"),
}
__getattr__ = lazy.exports(__name__, _HOMES)
