"""The true coefficients θ, in the eigenbasis of Σ.

A signal takes its length from the spectrum that it meets in a `Problem`. With `normalize=True` it
is also scaled there so that θᵀΣθ = 1, which makes the risk of predicting zero equal to 1.
"""

import math

import equinox as eqx
import numpy as np
from numpy.typing import ArrayLike

from jaxridge import checks
from jaxridge.profiles import Profile

__all__ = ["array", "leading", "power_law", "uniform"]


class Signal(Profile):
    """A checked signal. Build one with the functions of this module."""

    normalize: bool = eqx.field(static=True, default=False)

    def fitted_to(self, spectrum: Profile) -> "Signal":
        """This signal with the spectrum's length and, if it was asked for, θᵀΣθ = 1."""
        p = spectrum.size
        length = len(self.head) if math.isinf(self.size) else self.size
        if length > p or self.size not in (p, math.inf):
            raise ValueError(
                f"The signal has {length} entries, but the spectrum has {p}. Give equal lengths, "
                "or a shorter signal as `signals.leading(values)`, which zeros follow."
            )
        norm = 1.0
        if self.normalize:
            norm = float(np.sqrt(spectrum.times(self**2).tail_sum(0)))
            if norm == 0:
                raise ValueError("θᵀΣθ is 0, so it cannot be scaled to 1. Drop `normalize`.")
        return Signal(p, self.head / norm, self.scale / norm, self.alpha)


def array(values: ArrayLike, normalize: bool = False) -> Signal:
    """Any coefficients, as many as there are eigenvalues."""
    whole = Profile.of(checks.real_array("signal", values))
    return Signal(
        whole.size, whole.head, whole.scale, normalize=checks.flag("normalize", normalize)
    )


def leading(values: ArrayLike, normalize: bool = False) -> Signal:
    """The first coefficients; zeros follow."""
    head = np.array(checks.real_array("values", values, ndim=(0, 1)), ndmin=1)
    return Signal(math.inf, head, normalize=checks.flag("normalize", normalize))


def power_law(alpha: float, scale: float = 1.0, normalize: bool = False) -> Signal:
    """θ_i = scale · i^−alpha, for i from 1."""
    return Signal(
        math.inf,
        scale=checks.real("scale", scale),
        alpha=checks.real("alpha", alpha, at_least=0),
        normalize=checks.flag("normalize", normalize),
    )


def uniform(scale: float = 1.0, normalize: bool = False) -> Signal:
    """Every θ_i equal to `scale`."""
    return power_law(0.0, scale, normalize)
