"""Two fast ways to apply A⁻¹ = (G + λI)⁻¹, where G is XXᵀ or XᵀX.

Both describe one penalty and have the same methods. Under `vmap`, whatever does not depend on the
mapped field is computed once: an `Eigen` serves many penalties, a `Cholesky` many sample sizes.
Forming G squares the condition number, so their users check their errors; see `graded`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.numpy.linalg import norm
from jaxtyping import Array, Bool, Float

from jaxridge.kernels.precision import epsilon


class Eigen(NamedTuple):
    values: Float[Array, " m"]  # ascending
    basis: Float[Array, "m m"]  # with the eigenvectors as its rows
    lam: Float[Array, ""]

    @classmethod
    def of(cls, gram: Array) -> "Eigen":
        vectors, values = lax.linalg.eigh(gram, symmetrize_input=False)
        # Otherwise XLA folds the transpose into each product, which halves its speed on a CPU.
        return cls(values, lax.optimization_barrier(vectors.T), jnp.zeros((), gram.dtype))

    def at(self, lam: Array) -> "Eigen":
        return self._replace(lam=lam)

    @property
    def weights(self) -> Float[Array, " m"]:
        return 1 / (self.values + self.lam)

    def solve(self, rhs: Float[Array, " m"]) -> Float[Array, " m"]:
        return (self.weights * (self.basis @ rhs)) @ self.basis

    def sandwich(
        self, columns: Float[Array, "m c"], summed: Float[Array, "m m"] | None = None
    ) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """tr(A⁻¹(columns·columnsᵀ + summed)A⁻¹), and how far rounding in the middle moves it, in ε.

        Large columns are rotated before they are squared, which spares the small directions.
        """
        loadings, blur = jnp.sum((self.basis @ columns) ** 2, axis=1), jnp.zeros_like(self.lam)
        if summed is not None:
            loadings += jnp.vecdot(self.basis @ summed, self.basis)
            blur = norm(summed)
        value, gain = self.weights**2 @ loadings, self.inverse_norm_squared()
        return value, 2 * norm(columns) * jnp.sqrt(gain * value) + blur * gain

    def damped_trace(self, diagonal: Float[Array, " m"]) -> Float[Array, ""]:
        """tr(A⁻¹GA⁻¹·diag(diagonal))."""
        return (self.values * self.weights**2) @ (self.basis**2 @ diagonal)

    def inverse_norm_squared(self) -> Float[Array, ""]:
        """‖A⁻¹‖²_F."""
        return jnp.sum(self.weights**2)

    def size(self) -> Float[Array, ""]:
        """At least ‖G‖ + |λ|, which scales the rounding error in A."""
        return self.values[-1] + jnp.abs(self.lam)

    def condition(self) -> Float[Array, ""]:
        """`size` times at least ‖A⁻¹‖; not finite unless A is positive definite."""
        return self.size() / jnp.maximum(self.values[0] + self.lam, 0)

    def past_pole(self) -> Bool[Array, ""]:
        """Whether λ is certainly past the pole. A singular G has its pole further out."""
        rounding = 8 * len(self.values) * epsilon(self.values.dtype) * self.values[-1]
        least_non_zero = jnp.min(jnp.where(self.values > rounding, self.values, jnp.inf))
        return least_non_zero + self.lam < -rounding


class Cholesky(NamedTuple):
    """With A = LLᵀ. The leading block of L⁻¹ belongs to the leading block of A."""

    gram: Float[Array, "m m"]
    lam: Float[Array, ""]
    inverse_root: Float[Array, "m m"]
    kept: Float[Array, " m"] | None = None  # 1 on the leading block in use, if that is not all

    @classmethod
    def of(cls, gram: Array, lam: Array) -> "Cholesky":
        identity = jnp.eye(len(gram), dtype=gram.dtype)
        root = lax.linalg.cholesky(gram + lam * identity, symmetrize_input=False)
        inverse_root = lax.linalg.triangular_solve(root, identity, left_side=True, lower=True)
        return cls(gram, lam, inverse_root)

    def leading(self, size: Array) -> "Cholesky":
        return self._replace(kept=(jnp.arange(len(self.gram)) < size).astype(self.gram.dtype))

    def solve(self, rhs: Array) -> Array:
        half = self.inverse_root @ rhs
        return (half if self.kept is None else self.kept * half) @ self.inverse_root

    def sandwich(self, columns: Array, summed: Array | None = None) -> tuple[Array, Array]:
        middle = columns @ columns.T + (0 if summed is None else summed)
        if self.kept is None:
            inverse = self._inverse()
            return jnp.vdot(inverse @ inverse, middle), norm(middle) * self.inverse_norm_squared()
        value = self._block_sum(
            (self.inverse_root @ middle @ self.inverse_root.T) * self._overlap()
        )
        return value, norm(middle) * self.inverse_norm_squared()

    def damped_trace(self, diagonal: Array) -> Array:
        inverse = self._inverse()
        return diagonal @ jnp.sum(inverse * (self.gram @ inverse), axis=0)

    def inverse_norm_squared(self) -> Array:
        return self._block_sum((self._inverse() if self.kept is None else self._overlap()) ** 2)

    def size(self) -> Array:
        return jnp.sqrt(self._block_sum(self.gram**2)) + jnp.abs(self.lam)

    def condition(self) -> Array:
        return self.size() * jnp.sqrt(self.inverse_norm_squared())

    def past_pole(self) -> Array:
        return jnp.array(False)  # a failed factorisation may only mean that G is singular

    def _inverse(self) -> Array:
        return self.inverse_root.T @ self.inverse_root

    def _overlap(self) -> Array:
        return self.inverse_root @ self.inverse_root.T

    def _block_sum(self, matrix: Array) -> Array:
        return jnp.sum(matrix) if self.kept is None else (self.kept @ matrix) @ self.kept


Factor = Eigen | Cholesky
