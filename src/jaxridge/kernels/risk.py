"""Bias and variance through a fast factor, each with an estimate of its own rounding error."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.numpy.linalg import norm
from jaxtyping import Array, Bool, Float, Int8

from jaxridge.kernels.factors import Cholesky, Eigen, Factor, fill_empty
from jaxridge.kernels.precision import epsilon, loose_tolerance, status, tolerance
from jaxridge.kernels.sample import Labels, Sample


class Risk(NamedTuple):
    errors: Float[Array, "*lam target"]  # ‖θ̂(y) − θ‖²_Σ for each of `Sample.targets`; B is first
    variance: Float[Array, "*lam"]  # V, per unit of noise
    status: Int8[Array, "*lam"]


def small_gram(sample: Sample, wide: bool) -> Float[Array, "m m"]:
    """XXᵀ if there are more features than observations, and otherwise XᵀX."""
    gram = sample.grams().plain if wide else sample.head.T @ sample.head
    return fill_empty(gram, padding(sample, wide))


def padding(sample: Sample, wide: bool) -> Bool[Array, " m"]:
    return ~jnp.any(sample.head != 0, axis=int(wide))


def by_eigh(sample: Sample, eigen: Eigen, lam: Float[Array, " lam"], wide: bool) -> Risk:
    return jax.vmap(lambda value: _risk(sample, eigen.at(value), wide))(lam)


def by_cholesky(sample: Sample, lam: Float[Array, " lam"], wide: bool) -> Risk:
    gram = small_gram(sample, wide)
    return jax.lax.map(lambda value: _risk(sample, Cholesky.of(gram, value), wide), lam)


def learning_curve(sample: Sample, lam: Float[Array, " lam"], sizes: Array) -> Risk:
    """The risk on the first n observations, for each n in `sizes`. The axes are (lam, n)."""
    gram = small_gram(sample, wide=True)

    def curve(value: Array) -> Risk:
        factor = Cholesky.of(gram, value)
        return jax.vmap(lambda n: _risk(sample, factor.leading(n), wide=True))(sizes)

    return jax.lax.map(curve, lam)


def _risk(sample: Sample, factor: Factor, wide: bool) -> Risk:
    dtype = sample.head.dtype
    variance, variance_slack = (_wide_variance if wide else _tall_variance)(sample, factor)
    # A singular matrix can give a negative variance, and with it a negative slack.
    good = epsilon(dtype) * jnp.abs(variance_slack) <= tolerance(dtype) * variance
    errors = []
    for labels in sample.targets():
        error, slack = (_wide_error if wide else _tall_error)(sample, labels, factor, variance)
        good &= epsilon(dtype) * slack <= loose_tolerance(dtype) * error
        errors.append(error)
    finite = jnp.isfinite(factor.condition() + variance + sum(errors))
    return Risk(jnp.stack(errors), variance, status(good & finite, factor.past_pole()))


# Each function below returns a value and its slack: to first order, rounding of relative size ε
# in the Gram matrices and in the products moves the value by at most about ε·slack.


def _wide_variance(sample: Sample, factor: Factor) -> tuple[Array, Array]:
    """V = tr(A⁻¹XΣXᵀA⁻¹)."""
    weighted = sample.grams().weighted
    variance = factor.sandwich(weighted)
    return variance, factor.condition() * variance + norm(weighted) * factor.inverse_norm_squared()


def _tall_variance(sample: Sample, factor: Factor) -> tuple[Array, Array]:
    """V = tr(A⁻¹XᵀXA⁻¹Σ)."""
    spectrum = jnp.where(padding(sample, wide=False), 0, sample.spectrum)
    variance = factor.damped_trace(spectrum)
    leak = (factor.norm() - jnp.abs(factor.lam)) * factor.sandwich(jnp.diag(spectrum))
    return variance, factor.condition() * variance + leak


def _wide_error(
    sample: Sample, labels: Labels, factor: Factor, variance: Array
) -> tuple[Array, Array]:
    """‖θ − XᵀA⁻¹y‖²_Σ. The square is expanded only past the head, where little of θ is learned."""
    X, spectrum = sample.head, sample.spectrum
    dual = factor.solve(X @ labels.signal + labels.response)
    error = (labels.signal - dual @ X) ** 2 @ spectrum + labels.energy
    if sample.rest is not None:
        error += dual @ (sample.rest.weighted @ dual - 2 * labels.cross)
    labels_size = norm(jnp.abs(X) @ jnp.abs(labels.signal))
    drift = (
        jnp.sqrt(variance) * (factor.norm() * norm(dual) + labels_size)
        + jnp.sqrt(jnp.trace(sample.grams().weighted)) * norm(dual)
        + jnp.sqrt(spectrum @ labels.signal**2)
    )
    return error, 2 * drift * jnp.sqrt(error) + drift**2 * epsilon(X.dtype)


def _tall_error(
    sample: Sample, labels: Labels, factor: Factor, _variance: Array
) -> tuple[Array, Array]:
    """θ − θ̂ = A⁻¹(λθ − Xᵀ·response), in which nothing cancels as λ → 0."""
    unseen = padding(sample, wide=False)
    seen_signal = jnp.where(unseen, 0, labels.signal)
    residual = factor.solve(factor.lam * seen_signal - labels.response @ sample.head)
    error = sample.spectrum @ jnp.where(unseen, labels.signal, residual) ** 2 + labels.energy
    drift = factor.condition() * norm(residual) * jnp.sqrt(jnp.max(sample.spectrum))
    return error, 2 * drift * jnp.sqrt(error) + drift**2 * epsilon(sample.head.dtype)
