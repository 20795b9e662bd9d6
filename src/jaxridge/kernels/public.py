"""The kernels as callers see them: the fast form where it is safe, and otherwise the accurate one.

Derivatives never pass through an eigendecomposition, so repeated eigenvalues do them no harm. They
are those of the accurate form with its orthogonal factor held still, which is exact to first order.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxridge import checks
from jaxridge.kernels import risk, splits
from jaxridge.kernels.accurate import Rotated, accurate_risk
from jaxridge.kernels.factors import Eigen
from jaxridge.kernels.graded import Graded
from jaxridge.kernels.precision import (
    Status,
    any_in_batch,
    epsilon,
    loose_tolerance,
    power_of_two,
    tolerance,
)
from jaxridge.kernels.sample import Sample

# Without this, float32 products are rounded to ten bits on recent GPUs.
_full_precision = partial(jax.default_matmul_precision, "highest")


def bias_variance(
    X: ArrayLike, spectrum: ArrayLike, signal: ArrayLike, lam: ArrayLike
) -> tuple[Float[Array, "*lam"], Float[Array, "*lam"]]:
    """The bias B and the variance per unit noise V of ridge regression on the design `X`.

    `spectrum` and `signal` are the diagonal of Σ and θ. `lam` is a number or 1-D; it is not scaled
    by n and may be zero or negative. Both values are inf at or past the pole, and where the dtype
    cannot resolve them.
    """
    X, spectrum, signal, lam = _floats(X, spectrum, signal, lam)
    _check_shapes(X, lam)
    if spectrum.shape != X.shape[1:] or signal.shape != X.shape[1:]:
        raise ValueError(
            f"`X` has {X.shape[1]} columns, but `spectrum` and `signal` have the shapes "
            f"{spectrum.shape} and {signal.shape}. Give one entry of each for every column."
        )
    bias, variance = _scaled_bias_variance(X, spectrum, signal, lam.ravel())
    return bias.reshape(lam.shape), variance.reshape(lam.shape)


def ridge_path(X: ArrayLike, y: ArrayLike, lam: ArrayLike) -> Float[Array, "..."]:
    """The coefficients (XᵀX + λI)⁻¹Xᵀy, with no intercept; the minimum-norm fit at λ = 0.

    `y` is (n,) or (n, targets). The coefficients are NaN at or past the pole.
    """
    X, y, lam = _floats(X, y, lam)
    _check_shapes(X, lam)
    if y.ndim not in (1, 2) or len(y) != len(X):
        raise ValueError(f"`X` has {len(X)} rows, but `y` has the shape {y.shape}. Match them.")
    path = _scaled_ridge_path(X, y.reshape(len(y), -1), lam.ravel())
    return path.reshape(*lam.shape, X.shape[1], *y.shape[1:])


def tail_extremes(
    X: ArrayLike, k: int | Sequence[int]
) -> tuple[Float[Array, "*k"], Float[Array, "*k"]]:
    """The smallest and largest eigenvalue of X[:, k:] @ X[:, k:].T, for static splits `k`."""
    (X,) = _floats(X)
    _check_shapes(X)
    cuts = checks.integers("k", k, at_least=0)
    if cuts.max() > X.shape[1]:
        raise ValueError(
            f"`k={cuts.max()}` is more than the {X.shape[1]} columns of `X`. Lower it."
        )
    smallest, largest = _scaled_tail_extremes(X, tuple(cuts.ravel().tolist()))
    return smallest.reshape(cuts.shape), largest.reshape(cuts.shape)


def _floats(*arguments: Any) -> list[Array]:
    arrays = [jnp.asarray(argument) for argument in arguments]
    dtype = jnp.result_type(*arrays, float)
    if dtype not in (jnp.float32, jnp.float64):
        raise TypeError(f"The kernels work in float32 or float64, not {dtype}. Cast the inputs.")
    return [array.astype(dtype) for array in arrays]


def _check_shapes(X: Array, lam: Array | None = None) -> None:
    if X.ndim != 2 or X.size == 0:
        raise ValueError(f"`X` must be (n, p), but its shape is {X.shape}. Batch with `jax.vmap`.")
    if lam is not None and (lam.ndim > 1 or lam.size == 0):
        raise ValueError(f"`lam` must be a number or 1-D, but its shape is {lam.shape}.")


def _repair(good: Array, fast: Any, accurate: Callable[[], Any]) -> Any:
    """`fast` where `good`, and `accurate()` elsewhere, which runs only if some cell needs it."""

    def choose(kept: Array, redone: Array) -> Array:
        return jnp.where(good.reshape(-1, *(1,) * (kept.ndim - 1)), kept, redone)

    return lax.cond(
        any_in_batch(~good), lambda: jax.tree.map(choose, fast, accurate()), lambda: fast
    )


def _with_rows(factor: Graded, dX: Array) -> Graded:
    """The factor of X + dX in the same basis. What leaves that basis changes XᵀX only as dX²."""
    return factor._replace(rows=factor.rows + factor.rotate(dX[:, factor.order]))


def _is_wide(X: Array) -> bool:
    return X.shape[1] > X.shape[0]


@jax.jit
def _scaled_bias_variance(X: Array, spectrum: Array, signal: Array, lam: Array) -> tuple:
    size, weight, length = power_of_two(X), power_of_two(spectrum), power_of_two(signal)
    bias, variance = _bias_variance(X / size, spectrum / weight, signal / length, lam / size / size)
    # Masked, since a product with inf would put NaN in the derivative of every other cell.
    return tuple(
        jnp.where(jnp.isfinite(value), value * unit, jnp.inf)
        for value, unit in ((bias, weight * length * length), (variance, weight / size / size))
    )


@jax.custom_jvp
def _bias_variance(X: Array, spectrum: Array, signal: Array, lam: Array) -> tuple[Array, Array]:
    with _full_precision():
        sample, wide = Sample.of(X, spectrum, signal), _is_wide(X)
        fast = risk.by_eigh(sample, Eigen.of(risk.small_gram(sample, wide)), lam, wide)
        settled = fast.status != Status.UNRESOLVED
        # `wanted` is shared by the batch, so that the penalties nobody needs are really skipped.
        wanted = lax.map(any_in_batch, ~settled)
        result = _repair(settled, fast, lambda: accurate_risk(sample, lam, wanted))
    good = result.status == Status.GOOD
    return jnp.where(good, result.errors[:, 0], jnp.inf), jnp.where(good, result.variance, jnp.inf)


@_bias_variance.defjvp
def _(primals: tuple, tangents: tuple) -> tuple:
    X, spectrum, signal, lam = primals
    values = _bias_variance(*primals)
    good = jnp.isfinite(values[1])
    with _full_precision():
        factor = Graded.of(X)

        def smooth(dX: Array, spectrum: Array, signal: Array, lam: Array) -> tuple[Array, Array]:
            sample = Sample.of(X, spectrum, signal)
            rotated = Rotated.of(sample, _with_rows(factor, dX))

            def at(value: Array) -> tuple[Array, Array]:
                shifted = rotated.at(value)
                return rotated.error(shifted, sample.labels), rotated.variance(shifted)

            return lax.map(jax.checkpoint(at), jnp.where(good, lam, 1))

        changes = jax.jvp(smooth, (jnp.zeros_like(X), spectrum, signal, lam), tangents)[1]
    return values, tuple(jnp.where(good, change, 0) for change in changes)


@jax.jit
def _scaled_ridge_path(X: Array, y: Array, lam: Array) -> Array:
    size = power_of_two(X)
    return _ridge_path(X / size, y, lam / size / size) / size


@jax.custom_jvp
def _ridge_path(X: Array, y: Array, lam: Array) -> Array:
    with _full_precision():
        wide, unused = _is_wide(X), jnp.zeros_like(X[0])
        eigen = Eigen.of(risk.small_gram(Sample.of(X, unused, unused), wide))

        def fast(value: Array) -> tuple[Array, Array]:
            factor = eigen.at(value)
            solve = jax.vmap(factor.solve, in_axes=1, out_axes=1)
            coefficients = X.T @ solve(y) if wide else solve(X.T @ y)
            good = epsilon(X.dtype) * factor.condition() <= tolerance(X.dtype) / 10
            return jnp.where(good, coefficients, jnp.nan), good | factor.past_pole()

        path, settled = jax.vmap(fast)(lam)
        return _repair(settled, path, lambda: _graded_path(Graded.of(X), y, lam))


def _graded_path(factor: Graded, y: Array, lam: Array) -> Array:
    gram, rotated = factor.gram(), factor.rotate(y)

    def at(value: Array) -> Array:
        shifted = factor.at(value, gram)
        return factor.rows.T @ shifted.loading(shifted.solve(rotated))

    return lax.map(at, lam)[:, jnp.argsort(factor.order)]


@_ridge_path.defjvp
def _(primals: tuple, tangents: tuple) -> tuple:
    (X, y, lam), path = primals, _ridge_path(*primals)
    good = jnp.all(jnp.isfinite(path), axis=(1, 2))
    with _full_precision():
        factor = Graded.of(X)
        span, safe_lam = factor.basis * factor.live[None], jnp.where(good, lam, 1)
        outside = y - span @ (span.T @ y)

        def smooth(dX: Array, y: Array, lam: Array) -> Array:
            within = _graded_path(_with_rows(factor, dX), y, jnp.where(good, lam, 1))
            # Unlike XᵀX, Xᵀy does change to first order when X leaves its basis.
            push = (dX.T @ outside)[factor.order]
            spread = partial(_solve_primal, factor, factor.gram(), factor.pivot_inverse(), push)
            return within + lax.map(spread, safe_lam)[:, jnp.argsort(factor.order)]

        change = jax.jvp(smooth, (jnp.zeros_like(X), y, lam), tangents)[1]
    return path, jnp.where(good[:, None, None], change, 0)


def _solve_primal(factor: Graded, gram: Array, inverse: Array, rhs: Array, lam: Array) -> Array:
    """(XᵀX + λI)⁻¹·rhs, which is `Rotated.misfit` over λ, with λ cancelled where it can be."""
    shifted = factor.at(lam, gram)
    solution = shifted.solve(factor.rows @ rhs)
    free = ~factor.is_pivot() & (lam != 0)
    others = (rhs - factor.rows.T @ shifted.loading(solution)) / jnp.where(lam != 0, lam, 1)
    others = jnp.where(free[:, None], others, 0)
    pivots = inverse @ (shifted.dual(solution) / factor.scales[:, None] - factor.rows @ others)
    full_row_rank = jnp.sum(factor.live) == len(factor.basis)
    return jnp.where(full_row_rank, 0, others.at[: len(pivots)].add(pivots))


@partial(jax.jit, static_argnums=1)
def _scaled_tail_extremes(X: Array, k: tuple[int, ...]) -> tuple[Array, Array]:
    size = power_of_two(X)
    smallest, largest = _tail_extremes(X / size, k)
    return smallest * size * size, largest * size * size


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _tail_extremes(X: Array, k: tuple[int, ...]) -> tuple[Array, Array]:
    (n, p), unused, wide = X.shape, jnp.zeros_like(X[0]), _is_wide(X)
    sample, cuts = Sample.of(X, unused, unused), jnp.array(k)

    def accurate(cell: tuple[Array, Array]) -> splits.Extremes:
        return lax.cond(
            any_in_batch(~cell[1]),
            lambda: splits.one_split(sample, *splits.tail_factor(sample, cell[0])),
            lambda: splits.Extremes(*jnp.zeros(4, X.dtype)),
        )

    with _full_precision():
        eigen = Eigen.of(risk.small_gram(sample, wide))
        fast = splits.all_splits(sample, eigen, cuts, splits.reach(k, n), p, wide)
        allowed = loose_tolerance(X.dtype) / 100
        good = fast.smallest_error <= allowed * fast.smallest
        good &= fast.largest_error <= allowed * fast.largest
        return _repair(good, fast, lambda: lax.map(accurate, (cuts, good)))[:2]


@_tail_extremes.defjvp
def _(k: tuple[int, ...], primals: tuple, tangents: tuple) -> tuple:
    (X,), (dX,) = primals, tangents
    sample = Sample.of(X, jnp.zeros_like(X[0]), jnp.zeros_like(X[0]))

    def moved_split(dX: Array, cut: Array) -> tuple[Array, Array]:
        factor, scale = splits.tail_factor(sample, cut)
        move = jnp.where((jnp.arange(X.shape[1]) >= cut)[None], dX / scale, 0)
        return splits.one_split(sample, _with_rows(factor, move), scale)[:2]

    def smooth(dX: Array) -> tuple[Array, Array]:
        return lax.map(partial(moved_split, dX), jnp.array(k))

    with _full_precision():
        return _tail_extremes(X, k), jax.jvp(smooth, (jnp.zeros_like(X),), (dX,))[1]
