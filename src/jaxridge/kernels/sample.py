"""The one form to which every design is reduced: its first columns, and sums over the others."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class Grams(NamedTuple):
    """XXᵀ and XΣXᵀ over some columns."""

    plain: Float[Array, "n n"]
    weighted: Float[Array, "n n"]

    @classmethod
    def of(cls, X: Any, spectrum: Any) -> "Grams":
        """For NumPy or JAX arrays, with any leading axes. NumPy skips half of each product."""
        scaled = X * (spectrum**0.5)[(None,) * (X.ndim - 1)]
        return cls(X @ X.mT, scaled @ scaled.mT)


class Labels(NamedTuple):
    """Noise-free labels y = X_head·signal + response, and what scoring their fit needs."""

    signal: Float[Array, " h"]  # θ on the head
    response: Float[Array, " n"]  # the part of y that the head does not explain
    cross: Float[Array, " n"]  # XΣθ over the fitted columns outside the head
    energy: Float[Array, ""]  # θᵀΣθ outside the head


class Sample(NamedTuple):
    """One design. A row or column of zeros is padding: it changes no result."""

    head: Float[Array, "n h"]
    spectrum: Float[Array, " h"]
    labels: Labels
    rest: Grams | None = None  # over the columns after the head
    total: Grams | None = None  # over all columns, where they were summed beforehand
    noise: Float[Array, " n"] | None = None

    @classmethod
    def of(cls, X: Array, spectrum: Array, signal: Array) -> "Sample":
        nothing = jnp.zeros(len(X), X.dtype)
        return cls(X, spectrum, Labels(signal, nothing, nothing, jnp.zeros((), X.dtype)))

    def grams(self) -> Grams:
        return Grams.of(self.head, self.spectrum) if self.total is None else self.total

    def targets(self) -> list[Labels]:
        """The labels whose fits are scored: Xθ and, if noise was drawn, Xθ + ε and ε alone."""
        if self.noise is None:
            return [self.labels]
        silent = Labels(*map(jnp.zeros_like, self.labels))
        noisy = self.labels._replace(response=self.labels.response + self.noise)
        return [self.labels, noisy, silent._replace(response=self.noise)]

    def first_rows(self, n: Array | int, padded: int) -> "Sample":
        """The first `n` observations, in arrays of `padded` rows."""
        kept = (jnp.arange(padded) < n).astype(self.head.dtype)

        def vector(values: Array) -> Array:
            return values[:padded] * kept

        def both(grams: Grams | None) -> Grams | None:
            return grams and Grams(*(g[:padded, :padded] * jnp.outer(kept, kept) for g in grams))

        signal, response, cross, energy = self.labels
        return Sample(
            self.head[:padded] * kept[:, None],
            self.spectrum,
            Labels(signal, vector(response), vector(cross), energy),
            both(self.rest),
            both(self.total),
            None if self.noise is None else vector(self.noise),
        )

    def without_first(self, k: Array) -> "Sample":
        """Zeros in place of the first `k` columns. The Gram matrices are summed anew."""
        head = jnp.where((jnp.arange(len(self.spectrum)) >= k)[None], self.head, 0)
        total = Grams.of(head, self.spectrum)
        if self.rest is not None:
            total = Grams(*map(jnp.add, total, self.rest))
        return self._replace(head=head, total=total)

    def first_features(self, m: Array | int, padded: int) -> "Sample":
        """Fit only the first `m` columns, and score against all of θ. The head must be all of X."""
        fitted = jnp.arange(len(self.spectrum)) < m
        omitted = jnp.where(fitted, 0, self.labels.signal)
        labels = self.labels._replace(
            signal=(self.labels.signal - omitted)[:padded],
            response=self.head @ omitted,
            energy=self.spectrum @ omitted**2,
        )
        head = jnp.where(fitted[None, :padded], self.head[:, :padded], 0)
        return Sample(head, self.spectrum[:padded], labels, noise=self.noise)
