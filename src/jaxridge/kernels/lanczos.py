"""The largest eigenvalue of many symmetric operators at once, using only matrix products."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jaxridge.kernels.precision import any_in_batch, epsilon

_ROUND = 8  # steps between tests of convergence
_MAX_ROUNDS = 48
_SECTIONS = 8  # into which one pass divides the interval that holds a Ritz value
_STILL = 4096  # a Ritz value that moves by fewer roundings than this in a round has converged


class _State(NamedTuple):
    rounds: Array
    vectors: tuple[Array, Array, Array]  # the last two, and the norm that links them
    diagonal: Float[Array, "round step lane"]
    coupling: Float[Array, "round step lane"]  # the squared entry before each diagonal one
    top: Float[Array, " lane"]
    done: Bool[Array, " lane"]


def largest_eigenvalue(
    apply: Callable[[Float[Array, "lane m"]], Float[Array, "lane m"]],
    shape: tuple[int, int],
    dtype: DTypeLike,
    wanted: Bool[Array, " lane"],
    least_rounds: int = 1,
) -> Float[Array, " lane"]:
    """The top eigenvalue of each lane's positive semi-definite operator; NaN if it is not found.

    Lanczos' method needs no reorthogonalisation for an extreme eigenvalue. A lane's value is
    frozen when it converges, so it does not depend on the other lanes. The first `least_rounds`
    are not tested, which saves time where convergence cannot yet be expected.
    """
    lanes, size = shape
    # Drawn, so that no structured design has an eigenvector orthogonal to it.
    start = np.random.default_rng(0).standard_normal(size)
    start_vectors = jnp.broadcast_to(jnp.asarray(start / np.linalg.norm(start), dtype), shape)
    still = _STILL * epsilon(dtype) if dtype == jnp.float64 else 16 * epsilon(dtype)

    def step(vectors: tuple[Array, Array, Array], _: None) -> tuple[tuple, tuple[Array, Array]]:
        older, newer, link = vectors
        image = apply(newer) - link[:, None] * older
        entry = jnp.sum(image * newer, axis=1)
        image -= entry[:, None] * newer
        norm = jnp.sqrt(jnp.sum(image * image, axis=1))
        return (newer, image * jnp.where(norm > 0, 1 / norm, 0)[:, None], norm), (entry, link**2)

    def advance(state: _State) -> _State:
        vectors, (entries, links) = lax.scan(step, state.vectors, length=_ROUND)
        rounds = state.rounds + 1
        diagonal = state.diagonal.at[state.rounds].set(entries)
        coupling = state.coupling.at[state.rounds].set(links)
        top = lax.cond(
            rounds >= least_rounds,
            lambda: _top_ritz_value(diagonal, coupling, rounds),
            lambda: state.top,
        )
        spread = jnp.sqrt(jnp.max(coupling, axis=(0, 1)))
        settled = top - state.top <= still * spread + 16 * epsilon(dtype) * jnp.abs(top)
        done = state.done | (settled & (rounds > least_rounds)) | jnp.isnan(top)
        top = jnp.where(state.done, state.top, top)
        return _State(rounds, vectors, diagonal, coupling, top, done)

    history = jnp.zeros((min(_MAX_ROUNDS, size + least_rounds + 1), _ROUND, lanes), dtype)
    nothing = jnp.zeros(lanes, dtype)
    vectors = (jnp.zeros(shape, dtype), start_vectors, nothing)
    final = lax.while_loop(
        lambda state: (state.rounds < len(history)) & any_in_batch(~state.done),
        advance,
        _State(jnp.int32(0), vectors, history, history, nothing, ~wanted),
    )
    return jnp.where(final.done, final.top, jnp.nan)


def _top_ritz_value(diagonal: Array, coupling: Array, rounds: Array) -> Float[Array, " lane"]:
    """By multisection: x lies above the tridiagonal T iff every pivot of x − T is positive."""
    dtype = diagonal.dtype
    low = jnp.max(diagonal, axis=(0, 1))
    width = 2 * jnp.sqrt(jnp.max(coupling, axis=(0, 1)))  # Gershgorin
    marks = jnp.arange(1, _SECTIONS, dtype=dtype)[:, None]

    def narrow(_: int, interval: tuple[Array, Array]) -> tuple[Array, Array]:
        low, width = interval[0], interval[1] / _SECTIONS
        x = low[None] + marks * width[None]

        def eliminate(index: Array, pivot: Array) -> Array:
            for entry, link in zip(diagonal[index], coupling[index], strict=True):
                pivot = x - entry[None] - link[None] / jnp.maximum(pivot, 0)
            return pivot

        # After a pivot that is not positive, all the later ones are −inf or NaN.
        below = ~(lax.fori_loop(0, rounds, eliminate, jnp.ones_like(x)) > 0)
        return low + width * jnp.sum(below, axis=0, dtype=dtype), width

    passes = -(-(jnp.finfo(dtype).nmant + 1) // int(np.log2(_SECTIONS)))
    return lax.fori_loop(0, passes, narrow, (low, width))[0]
