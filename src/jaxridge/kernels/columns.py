"""The leave-one-column-out quantities behind the lower bounds (Lemmas 2 and 3).

With P = XᵀA⁻¹X, column i has the leverage u_i = P_ii. These need every column, so the sample's
head must be all of X.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxridge.kernels.accurate import Rotated
from jaxridge.kernels.factors import Eigen
from jaxridge.kernels.graded import Graded
from jaxridge.kernels.precision import epsilon, loose_tolerance
from jaxridge.kernels.risk import padding
from jaxridge.kernels.sample import Sample
from jaxridge.kernels.splits import head_loadings


class ColumnBounds(NamedTuple):
    sign_averaged_bias: Float[Array, "*lam"]  # E B over independent random signs of the θ_i
    bias_floor: Float[Array, "*lam"]  # Σ λ_i θ_i² (1 − u_i)², which is at most that mean
    variance_floor: Float[Array, "*lam"]  # Σ u_i²/‖z_i‖², which is at most V


def fast_column_bounds(
    sample: Sample, eigen: Eigen, lam: Float[Array, " lam"], wide: bool
) -> tuple[ColumnBounds, Bool[Array, " lam"]]:
    """The bounds, and whether the subtractions in them left enough digits."""
    spectrum, signal = sample.spectrum, sample.labels.signal
    energy, dtype = spectrum * signal**2, spectrum.dtype
    loadings = head_loadings(sample, eigen, len(spectrum), wide)
    coupling = ((loadings * spectrum[None]) @ loadings.T) * (
        (loadings * signal[None] ** 2) @ loadings.T
    )

    def at(value: Array) -> tuple[ColumnBounds, Array]:
        factor = eigen.at(value)
        leverage = factor.weights @ loadings**2
        averaged = energy @ (1 - 2 * leverage) + factor.weights @ coupling @ factor.weights
        bounds = _bounds(sample, averaged, leverage, 1 - leverage)
        slack = epsilon(dtype) * factor.condition() * (energy @ (1 + leverage) ** 2)
        return bounds, slack <= loose_tolerance(dtype) / 10 * bounds.bias_floor

    bounds, good = jax.vmap(at)(lam)
    return bounds, good & (wide | ~jnp.any(padding(sample, wide)))


def accurate_column_bounds(sample: Sample, lam: Float[Array, " lam"]) -> ColumnBounds:
    factor = Graded.of(sample.head)
    rotated = Rotated.of(sample, factor).compressed()
    m, p = factor.rows.shape
    spectrum, restore = sample.spectrum[factor.order], jnp.argsort(factor.order)
    units, silence = jnp.eye(m, p, dtype=spectrum.dtype), jnp.zeros_like(factor.scales)

    def at(value: Array) -> ColumnBounds:
        shifted = rotated.at(value)
        loadings = shifted.loading(shifted.solve(factor.rows))
        leverage = jnp.sum(loadings * factor.rows, axis=0)
        # The bias of θ = e_i, by expanding the square. That would cancel on the pivot columns.
        costs = spectrum * (1 - 2 * leverage) + jnp.sum((rotated.columns.T @ loadings) ** 2, axis=0)
        misfits = jax.vmap(lambda unit: rotated.misfit(shifted, unit, silence)[0])(units)
        costs = costs.at[:m].set(misfits**2 @ spectrum)
        unlearned = (1 - leverage).at[:m].set(jnp.diagonal(misfits))
        averaged = sample.labels.signal**2 @ costs[restore]
        return _bounds(sample, averaged, leverage[restore], unlearned[restore])

    return jax.lax.map(at, lam)


def _bounds(sample: Sample, averaged: Array, leverage: Array, unlearned: Array) -> ColumnBounds:
    squares = jnp.sum(sample.head**2, axis=0)
    inverse_norms = jnp.where(squares > 0, sample.spectrum / squares, 0)  # 1/‖z_i‖²
    energy = sample.spectrum * sample.labels.signal**2
    return ColumnBounds(averaged, energy @ unlearned**2, inverse_norms @ leverage**2)
