"""The accurate factor, for designs whose columns differ in scale by any amount.

A column-pivoted QR gives X = Q·D·R with D diagonal and R well conditioned, so XXᵀ + λI becomes the
graded matrix D·RRᵀ·D + λI, which Cholesky's method factors to high relative accuracy. Directions
beyond the rank are projected out, so λ may be zero or negative for a design of any shape.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, qr, solve_triangular
from jaxtyping import Array, Bool, Float, Integer

from jaxridge.kernels.batching import any_in_batch
from jaxridge.kernels.precision import epsilon
from jaxridge.kernels.sample import by_row

_PLAINLY_INDEPENDENT = 1e-4  # the least share of its column that such a pivot keeps


class Graded(NamedTuple):
    """X[:, order] = basis · diag(scales) · rows, with m = min(n, p)."""

    basis: Float[Array, "n m"]
    scales: Float[Array, " m"]  # descending, and 1 beyond the rank
    rows: Float[Array, "m p"]  # upper trapezoidal, with entries of at most 1; 0 beyond the rank
    order: Integer[Array, " p"]
    live: Bool[Array, " m"]  # the directions within the rank
    sizes: Float[Array, " p"]  # the norms of the reordered columns
    floor: Float[Array, ""]  # the largest eigenvalue that may have been dropped though it is real

    @classmethod
    def of(cls, X: Float[Array, "n p"]) -> "Graded":
        """The factor of X, whose rank is judged with every column at unit length."""
        plain = cls.unprojected(X)
        clear = plain.live & (plain.scales > _PLAINLY_INDEPENDENT * plain.sizes[: len(plain.live)])
        return lax.cond(any_in_batch(~clear), lambda: cls._projected(X), lambda: plain)

    @classmethod
    def _projected(cls, X: Float[Array, "n p"]) -> "Graded":
        sizes = column_norms(X)
        unit = X / jnp.where(sizes > 0, sizes, 1)[None]
        span, triangle, _ = _pivoted_qr(unit)
        live = jnp.abs(jnp.diagonal(triangle)) > rank_tolerance(X)
        dropped = column_norms(((span * ~live[None]) @ triangle).T)
        real = dropped > epsilon(X.dtype) ** 0.5 * column_norms(unit.T)
        floor = (jnp.max(jnp.where(real, dropped, 0)) * jnp.max(sizes)) ** 2
        inner = cls.unprojected((span * live[None]).T @ X)
        return inner._replace(basis=span @ inner.basis, floor=floor)

    @classmethod
    def unprojected(cls, X: Float[Array, "n p"]) -> "Graded":
        """The factor that takes only exact zeros to be beyond the rank."""
        basis, triangle, order = _pivoted_qr(X)
        pivots = lax.stop_gradient(jnp.abs(jnp.diagonal(triangle)))
        scales = jnp.where(pivots > 0, pivots, 1)
        rows, sizes = triangle / scales[:, None], column_norms(X)[order]
        return cls(basis, scales, rows, order, pivots > 0, sizes, jnp.zeros((), X.dtype))

    def rotate(self, columns: Float[Array, "n *c"]) -> Float[Array, "m *c"]:
        """Vectors over the observations, in the coordinates of `rows`."""
        return by_row(self.live / self.scales, self.basis.T @ columns)

    def rotate_gram(self, gram: Float[Array, "n n"]) -> Float[Array, "m m"]:
        return self.rotate(self.rotate(gram).T)

    def gram(self) -> Float[Array, "m m"]:
        return self.rows @ self.rows.T

    def pivot_inverse(self) -> Float[Array, "m m"]:
        """The inverse of the pivot columns of `rows`, and the identity beyond the rank."""
        pivots = self.rows[:, : len(self.live)] * self.live[None]
        still, identity = lax.stop_gradient(pivots), jnp.eye(len(pivots), dtype=pivots.dtype)
        inverse = solve_triangular(still + identity * ~self.live[None], identity)
        return inverse - inverse @ (pivots - still) @ inverse  # a derivative in X is not triangular

    def is_pivot(self) -> Bool[Array, " p"]:
        return jnp.pad(self.live, (0, len(self.order) - len(self.live)))

    def at(self, lam: Float[Array, ""], gram: Float[Array, "m m"]) -> "Shifted":
        """The factor of A = D·gram·D + λI, where `gram` is `self.gram()` plus any more columns."""
        sizes = jnp.hypot(self.scales, jnp.sqrt(jnp.abs(lax.stop_gradient(lam))))
        share = self.scales / sizes
        penalty = jnp.where(self.live, lam / sizes / sizes, 1)
        balanced = share[:, None] * gram * share[None] + jnp.diag(penalty)
        return Shifted(jnp.linalg.cholesky(balanced), sizes, share, penalty * self.live)

    def path(self, y: Float[Array, "n t"], lam: Float[Array, " lam"]) -> Float[Array, "lam p t"]:
        """The ridge coefficients."""
        gram, rotated = self.gram(), self.rotate(y)

        def coefficients(value: Array) -> Array:
            shifted = self.at(value, gram)
            return self.rows.T @ shifted.loading(shifted.solve(rotated))

        return lax.map(coefficients, lam)[:, jnp.argsort(self.order)]

    def cancellation(self, shifted: "Shifted") -> Float[Array, ""]:
        """Roughly, the factor by which A⁻¹ magnifies a relative error in each column of X."""
        smallest = jnp.min(jnp.where(self.live, shifted.sizes, jnp.inf))
        padded = jnp.pad(shifted.sizes, (0, len(self.order) - len(self.live)))
        against = jnp.where(self.is_pivot(), padded, smallest)
        return jnp.max(self.sizes / against) / jnp.min(jnp.diagonal(shifted.root)) ** 2


class Shifted(NamedTuple):
    """A = S·root·rootᵀ·S with S = diag(sizes). `root` is NaN at or past the pole."""

    root: Float[Array, "m m"]
    sizes: Float[Array, " m"]
    share: Float[Array, " m"]  # D/S
    penalty: Float[Array, " m"]  # λ/S²

    def solve(self, rotated: Float[Array, "m *c"]) -> Float[Array, "m *c"]:
        """S·A⁻¹y for `rotated` = D⁻¹y. The methods below turn it into what formulas need."""
        return cho_solve((self.root, True), by_row(self.share, rotated))

    def dual(self, solution: Array) -> Array:
        """A⁻¹y."""
        return by_row(1 / self.sizes, solution)

    def loading(self, solution: Array) -> Array:
        """D·A⁻¹y, whose product with `rows` gives the coefficients."""
        return by_row(self.share, solution)

    def residual(self, solution: Array) -> Array:
        """D⁻¹·λA⁻¹y, the rotated training residual, with no subtraction."""
        return by_row(self.penalty / self.share, solution)

    def past_pole(self) -> Bool[Array, ""]:
        return ~jnp.all(jnp.diagonal(self.root) > 0)


def _pivoted_qr(X: Float[Array, "n p"]) -> tuple[Array, Array, Array]:
    # Householder's method keeps small rows accurate if the large ones come first.
    by_size = jnp.argsort(-jnp.max(jnp.abs(X), axis=1))
    basis, triangle, order = qr(X[by_size], mode="economic", pivoting=True)
    return basis[jnp.argsort(by_size)], triangle, order


def rank_tolerance(X: Float[Array, "n p"]) -> float:
    """A unit column that lies this close to the span of the others is taken to lie in it."""
    return 8 * epsilon(X.dtype) * len(X) ** 0.5


def column_norms(X: Float[Array, "n p"]) -> Float[Array, " p"]:
    """Norms that neither underflow nor overflow. They only set scales, so have no derivative."""
    X = lax.stop_gradient(X)
    largest = jnp.max(jnp.abs(X), axis=0)
    return largest * jnp.linalg.norm(X / jnp.where(largest > 0, largest, 1)[None], axis=0)
