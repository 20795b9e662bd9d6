"""Where samples come from: the random stream, block by block, or the caller's own designs."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxridge import stream
from jaxridge.designs import Design
from jaxridge.execution.backend import Backend
from jaxridge.execution.job import Job, Units
from jaxridge.execution.layout import Columns, Layout
from jaxridge.kernels.sample import Grams, Labels, Sample
from jaxridge.problem import Problem

_PADDING = 32  # widths are multiples of this, so that similar problems share compiled code
_CACHED_BLOCKS = 64


class Drawn:
    """Designs drawn from a problem. Only the head is held; the rest is summed as it is drawn."""

    def __init__(self, problem: Problem, job: Job, seeds: np.ndarray) -> None:
        self.problem, self.seeds, self.n = problem, seeds, max(job.n)
        self.p = problem.spectrum.support
        self.units = Units.near(problem.spectrum[0], problem.spectrum[0], problem.null_risk)
        self.noisy = job.sample_noise
        reach, partial = deepest_split(problem, job.k), not job.needs_every_column
        self.layout = Layout.of(problem, self.n, reach, job.plateaus and partial, trim=partial)
        # Shapes follow the columns that there are, not those that count, so that a steeper
        # spectrum compiles nothing new.
        self.wide = self.p > self.n
        nominal = self.layout.width + (problem.p - self.layout.stop)
        self.streams = self.wide and partial and problem.design.independent
        if not problem.design.nested:
            self.head_width = int(problem.p if self.wide else self.p)
        elif self.streams:
            self.head_width = _padded(min(nominal, reach + 2 * self.n + _PADDING))
        else:
            self.head_width = _padded(self.layout.width) if self.wide else self.layout.width
        self.rest_width = max(nominal - self.head_width, 0) if self.streams else 0
        self.has_totals = self.wide and not job.features
        self._columns = lru_cache(_CACHED_BLOCKS)(self._scaled_columns)

    def __len__(self) -> int:
        return len(self.seeds)

    def block_width(self, widest: int) -> int:
        """The width that splits the rest into equal blocks of at most `widest` columns."""
        if math.isinf(self.rest_width):
            return widest
        return _padded(self.rest_width / max(math.ceil(self.rest_width / widest), 1))

    def samples(self, index: np.ndarray, backend: Backend, block: int, dtype: str) -> Sample:
        seeds, design = self.seeds[index].astype(np.uint64), self.problem.design

        def draw(start: int, width: int) -> tuple[Array, tuple[np.ndarray, np.ndarray]]:
            columns = self._columns(start, start + width)
            drawn = width if design.nested else int(self.problem.p)
            shape = DrawShape(self.n, drawn, bool(self.layout.plateaus), dtype)
            X = backend.over_seeds(draw_block, shape, seeds, (design, columns))
            return X, (columns.spectrum.astype(dtype), columns.signal.astype(dtype))

        head, (spectrum, signal) = draw(0, self.head_width)
        rest, energy = None, 0.0
        for start in range(
            self.head_width, self.layout.width if self.rest_width else 0, block or 1
        ):
            X, weights = draw(start, block)
            rest = backend.products(add_block, (X, rest), weights)
            energy += weights[0] @ weights[1] ** 2
        silence: Any = np.zeros((len(seeds), self.n), dtype)
        if rest is None and self.rest_width:
            nothing: Any = np.zeros((len(seeds), self.n, self.n), dtype)
            rest = Sums(Grams(nothing, nothing), silence, silence)
        grams, response, cross = rest or (None, silence, silence)
        total = backend.products(add_head, (head, grams), spectrum) if self.has_totals else None
        noise = None
        if self.noisy:
            scale = self.problem.noise_std / self.units.signal / math.sqrt(self.units.gram)
            noise = backend.over_seeds(draw_noise, (self.n, dtype), seeds, np.float64(scale))
        spectrum, signal, energies = _repeated(
            len(seeds), spectrum, signal, np.array(energy, dtype)
        )
        return Sample(
            head, spectrum, Labels(signal, response, cross, energies), grams, total, noise
        )

    def _scaled_columns(self, start: int, stop: int) -> Columns:
        columns = self.layout.columns(start, stop)
        return columns._replace(
            spectrum=columns.spectrum / self.units.spectrum,
            signal=columns.signal / self.units.signal,
        )


class Given:
    """The caller's designs, (seed, n, p), in the eigenbasis."""

    rest_width = 0

    def __init__(self, problem: Problem, X: np.ndarray) -> None:
        # Closing columns of zeros with eigenvalue 0 would only make the Gram matrix singular.
        support = int(problem.spectrum.support)
        self.p = self.head_width = X.shape[2] if X[..., support:].any() else support
        self.X, self.n = X[..., : self.p], X.shape[1]
        self.wide = self.has_totals = self.p > self.n
        largest = max(X.max(), -X.min())
        self.units = Units.near(largest * largest, problem.spectrum[0], problem.null_risk)
        self.spectrum = problem.spectrum.block(0, self.p) / self.units.spectrum
        self.signal = problem.signal.block(0, self.p) / self.units.signal

    def __len__(self) -> int:
        return len(self.X)

    def block_width(self, widest: int) -> int:
        return 0

    def samples(self, index: np.ndarray, backend: Backend, block: int, dtype: str) -> Sample:
        X = self.X[index]
        X *= 1 / math.sqrt(self.units.gram)
        X, spectrum = X.astype(dtype, copy=False), self.spectrum.astype(dtype)
        total = backend.products(add_head, (X, None), spectrum) if self.has_totals else None
        spectrum, signal, silence, energy = _repeated(
            len(X),
            spectrum,
            self.signal.astype(dtype),
            np.zeros(self.n, dtype),
            np.zeros((), dtype),
        )
        return Sample(X, spectrum, Labels(signal, silence, silence, energy), total=total)


Source = Drawn | Given


def deepest_split(problem: Problem, k: tuple[int, ...]) -> int:
    """The largest split that leaves a tail; the columns before it must stay explicit."""
    support = problem.spectrum.support
    return max((cut for cut in k if cut < support), default=0)


class DrawShape(NamedTuple):
    n: int
    drawn: int  # more than the block's width where the design can only be drawn whole
    bartlett: bool
    dtype: str


def draw_block(shape: DrawShape, seed: Array, shared: tuple[Design, Any]) -> Float[Array, "n w"]:
    design, columns = shared
    width = len(columns.position)
    positions = columns.position if shape.drawn == width else jnp.arange(shape.drawn)
    Z = design.draw(stream.key_for(seed, stream.Purpose.DESIGN), shape.n, positions)[:, :width]
    if shape.bartlett:
        chi = stream.chi(stream.key_for(seed, stream.Purpose.CHI), positions, columns.dof)
        below = jnp.arange(shape.n)[:, None] - columns.diagonal[None]
        Z = jnp.where(below > 0, Z, jnp.where(below == 0, chi[None], 0))
    return (Z * jnp.sqrt(columns.spectrum)[None]).astype(shape.dtype)


def draw_noise(shape: tuple[int, str], seed: Array, scale: Array) -> Float[Array, " n"]:
    n, dtype = shape
    key = stream.key_for(seed, stream.Purpose.NOISE)
    return (scale * stream.normal(key, n, jnp.arange(1))[:, 0]).astype(dtype)


class Sums(NamedTuple):
    grams: Grams
    response: Any  # Xθ
    cross: Any  # XΣθ


def add_block(_: None, each: tuple[Any, Sums | None], weights: tuple[Any, Any]) -> Sums:
    (X, sums), (spectrum, signal) = each, weights
    return _plus(Sums(Grams.of(X, spectrum), X @ signal, X @ (spectrum * signal)), sums)


def add_head(_: None, each: tuple[Any, Grams | None], spectrum: Any) -> Grams:
    return _plus(Grams.of(each[0], spectrum), each[1])


def _plus(new: Any, old: Any) -> Any:
    """`new + old` leaf by leaf, in place for NumPy arrays."""

    def add(fresh: Any, earlier: Any) -> Any:
        fresh += earlier
        return fresh

    return new if old is None else jax.tree.map(add, new, old)


def _repeated(count: int, *arrays: np.ndarray) -> list[Any]:
    return [np.repeat(array[None], count, axis=0) for array in arrays]


def _padded(width: float) -> int:
    return _PADDING * math.ceil(width / _PADDING)
