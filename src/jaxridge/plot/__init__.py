"""Matplotlib figures from results.

Each function takes a result and an optional `ax`, and returns the axes that it drew on. `overview`
chooses among them and returns a whole figure.
"""

from typing import TYPE_CHECKING

from jaxridge import lazy

if TYPE_CHECKING:
    from jaxridge.plot.curves import learning_curve, model_size, risk
    from jaxridge.plot.fitting import error_curve
    from jaxridge.plot.maps import phase, rate_ratio
    from jaxridge.plot.panels import overview
    from jaxridge.plot.theory import certificates, mixture, splits

__all__ = [
    "certificates",
    "error_curve",
    "learning_curve",
    "mixture",
    "model_size",
    "overview",
    "phase",
    "rate_ratio",
    "risk",
    "splits",
]

__getattr__ = lazy.exports(
    __name__,
    {
        "curves": ("learning_curve", "model_size", "risk"),
        "fitting": ("error_curve",),
        "maps": ("phase", "rate_ratio"),
        "panels": ("overview",),
        "theory": ("certificates", "mixture", "splits"),
    },
)
