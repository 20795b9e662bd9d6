"""Bias and variance for condition numbers up to about 10¹¹, from the same eigendecomposition.

Rotating X by the computed eigenvectors, and only then forming its Gram matrix, gives diag(d) + E
with every entry accurate in proportion to its row and column. E is the small error of `eigh`, and
with w = 1/(d + λ) the inverse is w − wEw to first order. That is a few more matrix products for all
penalties together, where the graded factor needs a Cholesky factor for each.
"""

import jax
import jax.numpy as jnp
from jax.numpy.linalg import norm
from jaxtyping import Array, Float

from jaxridge.kernels import risk
from jaxridge.kernels.factors import Eigen
from jaxridge.kernels.precision import epsilon
from jaxridge.kernels.sample import Labels, Sample


def refined_risk(sample: Sample, eigen: Eigen, lam: Float[Array, " lam"]) -> risk.Risk:
    """For a wide sample. No cell is declared past the pole, which `risk.by_eigh` decides."""
    eps, basis = epsilon(sample.head.dtype), eigen.basis
    rotated = sample.mapped_rows(lambda rows: basis @ rows)
    gram, weighted = rotated.grams()
    gram += (basis * risk.filler(gram, risk.padding(sample, wide=True))[None]) @ basis.T
    d, squares = jnp.diagonal(gram), rotated.head**2
    coupling = gram - jnp.diag(d)
    design_size, column_squares = jnp.sqrt(jnp.sum(d)), jnp.sum(squares, axis=0)
    # The summed columns were squared before the rotation, so their rounding is not graded.
    plain_blur, weighted_blur = map(norm, sample.rest) if sample.rest else (0.0, 0.0)

    def at(value: Array) -> risk.Risk:
        w = 1 / (d + value)
        gain = w @ w
        # The rotation moves each column by ε, which shows only as far as it is left unfitted.
        unfitted = jnp.abs(1 - (w * (2 - d * w)) @ squares) @ column_squares
        leak = jnp.sqrt(jnp.max(sample.spectrum) * (unfitted + eps * len(d) * jnp.max(d)))

        variance = w**2 @ jnp.diagonal(weighted) - 2 * (w**2 @ (coupling * weighted)) @ w
        second_order = 3 * w**2 @ jnp.sum(coupling**2, axis=1) / eps
        growth = second_order + 2 * (jnp.sqrt(w**2 @ d) * design_size + plain_blur * jnp.max(w))
        slack = growth * variance + 2 * leak * jnp.sqrt(gain * variance) + weighted_blur * gain

        def error(labels: Labels, unrotated: Labels) -> risk.Estimate:
            first = w * (rotated.head @ labels.signal + labels.response)
            correction = w * (first @ coupling)
            dual = first - correction
            fit_size = jnp.sqrt(d) @ jnp.abs(dual)
            residual = norm(coupling) * norm(correction) / eps + plain_blur * norm(dual)
            residual += design_size * fit_size + risk.labels_size(sample, unrotated)
            drift = jnp.sqrt(variance) * residual + leak * norm(dual)
            drift += jnp.sqrt(jnp.max(sample.spectrum)) * fit_size
            return risk.dual_error(rotated, labels, dual, drift)

        errors = list(map(error, rotated.targets(), sample.targets()))
        return risk.judged(errors, (variance, slack), jnp.all(w > 0), jnp.array(False))

    return jax.vmap(at)(lam)
