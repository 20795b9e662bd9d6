"""The extreme eigenvalues of X_t X_tᵀ, where X_t is X without its first k columns."""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Integer

from jaxridge.kernels.factors import Eigen
from jaxridge.kernels.graded import Graded, rank_tolerance
from jaxridge.kernels.lanczos import largest_eigenvalue
from jaxridge.kernels.precision import epsilon, power_of_two
from jaxridge.kernels.risk import padding
from jaxridge.kernels.sample import Sample

_SHIFT_TRIALS = 6
_CLOSEST_SHIFT = 2.0**-16  # as a share of the smallest eigenvalue


class Extremes(NamedTuple):
    """Each with an estimate of its absolute error, which is NaN or inf where it was not found."""

    smallest: Float[Array, "*k"]
    largest: Float[Array, "*k"]
    smallest_error: Float[Array, "*k"]
    largest_error: Float[Array, "*k"]


def reach(k: Iterable[int], n: int) -> int:
    """The largest of the splits that `all_splits` takes; its cost grows as the cube of this."""
    return max((cut for cut in k if cut <= 2 * n + 64), default=0)


def head_loadings(sample: Sample, eigen: Eigen, count: int, wide: bool) -> Float[Array, "m count"]:
    """The first `count` columns of X, in the left singular basis."""
    if wide:
        return eigen.vectors.T @ sample.head[:, :count]
    return jnp.sqrt(jnp.maximum(eigen.values, 0))[:, None] * eigen.vectors[:count].T


def all_splits(
    sample: Sample, eigen: Eigen, k: Integer[Array, " k"], reach: int, p: Array | int, wide: bool
) -> Extremes:
    """Every split up to `reach` from the eigendecomposition that already served the risk.

    In its basis, split k is diag(d) − WWᵀ with the first k columns of one W, so Lanczos' method
    for all k is a masked matrix product. Subtracting costs an absolute error of ε·max(d); splits
    that cannot afford it go to `one_split`. `p` counts the columns that are not padding.
    """
    d, n, dtype = eigen.values, len(sample.head), eigen.values.dtype
    loadings = head_loadings(sample, eigen, max(reach, 1), wide)
    removed = (jnp.arange(loadings.shape[1])[None] < k[:, None]).astype(dtype)
    reached = (k <= reach) & ~jnp.any(padding(sample, wide))
    regular, shape = p - k >= n, (len(k), len(d))
    error = jnp.where(reached, 2 * epsilon(dtype) * d[-1], jnp.inf)

    def tail(vectors: Array) -> Array:
        return vectors * d[None] - ((vectors @ loadings) * removed) @ loadings.T

    largest = largest_eigenvalue(tail, shape, dtype, reached & (k < p), effort=1.45)
    smallest = jnp.full(len(k), d[0])
    if wide:
        deepest = jnp.max(jnp.where(regular & reached, k, 0))
        used = loadings * (jnp.arange(loadings.shape[1]) < deepest)[None]
        smallest = _smallest(d, used, removed, regular & reached)
    return Extremes(
        jnp.where(regular, smallest, 0),
        jnp.where(k < p, largest, 0),
        jnp.where(regular, error + _lanczos_error(smallest - d[0]), 0),
        jnp.where(k < p, error + _lanczos_error(largest), 0),
    )


def _lanczos_error(scale: Array) -> Array:
    return (1e-12 if scale.dtype == jnp.float64 else 1e-5) * jnp.abs(scale)


def _smallest(
    d: Array, loadings: Array, removed: Array, wanted: Bool[Array, " k"]
) -> Float[Array, " k"]:
    """Through (diag(d) − WWᵀ − s)⁻¹ = E + EW(I − WᵀEW)⁻¹WᵀE with E = (diag(d) − s)⁻¹.

    Cholesky factors are nested, so one serves every k. It exists iff s lies below every tail's
    spectrum, which lets bisection bring s close, and a close shift makes Lanczos' method quick.
    """
    identity = jnp.eye(loadings.shape[1], dtype=d.dtype)

    def factor(gap: Array) -> tuple[Array, Array]:
        inverse = 1 / (d - d[0] + gap)
        capacity = identity - loadings.T @ (inverse[:, None] * loadings)
        return inverse, lax.linalg.cholesky(capacity, symmetrize_input=False)

    def bisect(_: int, gaps: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(gaps[0] * gaps[1])
        works = jnp.isfinite(factor(middle)[1][-1, -1])
        return jnp.where(works, gaps[0], middle), jnp.where(works, middle, gaps[1])

    gap = 1.05 * lax.fori_loop(0, _SHIFT_TRIALS, bisect, (_CLOSEST_SHIFT * d[0], d[0]))[1]
    inverse, root = factor(gap)
    lifted = lax.linalg.triangular_solve(
        root, inverse[:, None] * loadings, left_side=False, lower=True, transpose_a=True
    )

    def shifted_inverse(vectors: Array) -> Array:
        return vectors * inverse[None] + ((vectors @ lifted) * removed) @ lifted.T

    top = largest_eigenvalue(shifted_inverse, (len(removed), len(d)), d.dtype, wanted, effort=0.75)
    return d[0] + (1 / top - gap)


def tail_factor(sample: Sample, k: Array) -> tuple[Graded, Float[Array, ""]]:
    """The graded factor of the head from column `k` on, and the scale it was divided by."""
    tail = sample.without_first(k).head
    scale = power_of_two(tail)
    return Graded.unprojected(tail / scale), scale


def one_split(sample: Sample, factor: Graded, scale: Array) -> Extremes:
    """One split, from its own `tail_factor`: slower, and accurate at any scale of the columns."""
    n, dtype = len(sample.head), sample.head.dtype
    gram, d = factor.gram(), factor.scales * factor.live
    if sample.rest is not None:
        gram += factor.rotate_gram(sample.rest.plain / scale / scale)
    largest = jnp.linalg.eigvalsh(d[:, None] * gram * d[None])[-1] * scale * scale
    rounding = 8 * n**0.5 * epsilon(dtype)
    # A pivot that is only rounding error in its column means that the tail is singular.
    cancellation = jnp.max(factor.sizes[: len(d)] / factor.scales)
    regular = (
        (len(d) == n) & jnp.all(factor.live) & (cancellation * rank_tolerance(sample.head) < 1)
    )
    root = jnp.linalg.cholesky(jnp.where(regular, gram, jnp.eye(len(d), dtype=dtype)))
    least = factor.scales[-1]
    inverse = lax.linalg.triangular_solve(
        root, jnp.diag(least / factor.scales), left_side=True, lower=True
    )
    smallest = (least * scale) ** 2 / jnp.linalg.eigvalsh(inverse @ inverse.T)[-1]
    smallest = jnp.where(regular, smallest, 0)
    return Extremes(smallest, largest, rounding * cancellation * smallest, rounding * largest)
