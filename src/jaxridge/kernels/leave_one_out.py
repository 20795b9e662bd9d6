"""The exact leave-one-out error with a penalty for each group of features, and its minimiser.

The data come centred, with `constant` the unit vector that the intercept fits (or zero). A row of
zeros is padding: it changes no result. Derivatives pass through Cholesky factors only.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Integer

# Each system's diagonal grows by this share, so that no trial step can make it singular. It only
# steers the search: the penalties found are scored and fitted without it.
FLOOR = 1e-11
# Beyond e^±this, a penalty is as good as zero or infinite.
LOG_LIMIT = 60.0


class Tall(NamedTuple):
    X: Float[Array, "n p"]
    gram: Float[Array, "p p"]
    group: Integer[Array, " p"]

    def residuals(self, lam: Array, constant: Array, Y: Array) -> Array:
        penalty = lam[self.group] + FLOOR * jnp.diagonal(self.gram)
        root = jnp.linalg.cholesky(self.gram + jnp.diag(penalty))
        basis = self.X @ solve_triangular(root, jnp.eye(len(root)), lower=True).T
        slack = 1 - constant**2 - jnp.sum(basis**2, axis=1)
        return (Y - basis @ (basis.T @ Y)) / slack[:, None]


class Wide(NamedTuple):
    X: Float[Array, "n p"]
    group: Integer[Array, " p"]

    def residuals(self, lam: Array, constant: Array, Y: Array) -> Array:
        return _dual_residuals((self.X / lam[self.group][None]) @ self.X.T, constant, Y)


class Stacked(NamedTuple):
    """Wide data as one Gram matrix for each group, so that a step costs nothing in p."""

    grams: Float[Array, "groups n n"]

    def residuals(self, lam: Array, constant: Array, Y: Array) -> Array:
        return _dual_residuals(jnp.tensordot(1 / lam, self.grams, axes=1), constant, Y)


Grouped = Tall | Wide | Stacked


def _dual_residuals(kernel: Array, constant: Array, Y: Array) -> Array:
    """PY/diag(P), where P inverts kernel + I away from the constant direction."""
    typical, along = jnp.trace(kernel) / len(kernel), jnp.outer(constant, constant)
    ridge = 1 + FLOOR * typical
    inverse = _inverse(kernel + typical * along + ridge * jnp.eye(len(kernel)))
    inverse -= along / (typical + ridge)
    return inverse @ Y / jnp.diagonal(inverse)[:, None]


@jax.custom_jvp
def _inverse(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    return cho_solve((jnp.linalg.cholesky(matrix), True), jnp.eye(len(matrix)))


@_inverse.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    inverse = _inverse(*primals)  # two products are far cheaper than the factor's own derivative
    return inverse, -inverse @ tangents[0] @ inverse


def log_error(
    log_lam: Float[Array, " groups"], data: Grouped, constant: Array, Y: Float[Array, "n t"]
) -> Float[Array, ""]:
    """The logarithm of the summed squares of the leave-one-out residuals."""
    lam = jnp.exp(jnp.clip(log_lam, -LOG_LIMIT, LOG_LIMIT))
    return jnp.log(jnp.sum(data.residuals(lam, constant, Y) ** 2))


@jax.jit
def minimise(
    start: Array, data: Grouped, constant: Array, Y: Array, max_iter: int, tol: float
) -> tuple[Float[Array, " groups"], Integer[Array, ""]]:
    """Log-penalties at a local minimum of `log_error`, by L-BFGS, and the number of steps.

    It stops when no derivative exceeds `tol`, or when a step gains nothing.
    """
    optimiser = optax.lbfgs()

    def loss(log_lam: Array) -> Array:
        return log_error(log_lam, data, constant, Y)

    def step(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        log_lam, state, _ = carry
        value, slope = optax.value_and_grad_from_state(loss)(log_lam, state=state)
        move, state = optimiser.update(
            slope, state, log_lam, value=value, grad=slope, value_fn=loss
        )
        gained = optax.tree.get(state, "value") < value
        steep = jnp.max(jnp.abs(optax.tree.get(state, "grad"))) > tol
        return jnp.where(gained, log_lam + move, log_lam), state, gained & steep

    def unfinished(carry: tuple[Array, Any, Array]) -> Array:
        return carry[2] & (optax.tree.get(carry[1], "count") < max_iter)

    found, state, _ = lax.while_loop(
        unfinished, step, (start, optimiser.init(start), jnp.array(True))
    )
    return jnp.clip(found, -LOG_LIMIT, LOG_LIMIT), optax.tree.get(state, "count")
