"""One chunk of seeds, from the cheapest method up: each rung redoes only what the last one left.

one Cholesky factor for all n  →  Cholesky  →  eigendecomposition  →  graded QR
"""

import math
from functools import cache

import jax
import numpy as np

from jaxridge.execution import stages
from jaxridge.execution.backend import Backend
from jaxridge.execution.job import Job, Values
from jaxridge.execution.sources import Source
from jaxridge.execution.stages import Form, Inputs
from jaxridge.kernels import splits
from jaxridge.kernels.precision import Status, loose_tolerance
from jaxridge.kernels.risk import Risk
from jaxridge.kernels.sample import Sample

_CHOLESKY_COST = 0.45  # of one penalty, as a share of an eigendecomposition
_EXACT_SHAPES = 3  # more sizes than this are padded to a few shapes, which compile once each
_WORTH_A_NEW_FACTOR = 3  # splits
_MILD_CONDITION = 1e7
_RESOLVED_CONDITION = 1e8  # above this, a condition number need only be known to be large


def first_solver(job: Job) -> str:
    if job.solver != "auto":
        return job.solver
    needs_eigh = job.splits or job.lower_bounds
    return "eigh" if needs_eigh or len(job.lam) * _CHOLESKY_COST > 1 else "cholesky"


def curve_fits(job: Job, source: Source) -> list[int]:
    """The fits that one Cholesky factor per penalty serves more cheaply than a factor each."""
    fits = [i for i, n in enumerate(job.n) if n < source.p]
    if job.solver == "eigh" or job.splits or job.needs_every_column or len(fits) < 2:
        return []
    sizes = np.array(job.n)[fits]
    cheaper = len(job.lam) * _CHOLESKY_COST < np.sum((sizes / sizes.max()) ** 2)
    return fits if cheaper or job.solver == "cholesky" else []


class Ladder:
    def __init__(self, job: Job, source: Source, backend: Backend) -> None:
        self.job, self.source, self.backend = job, source, backend
        with np.errstate(over="ignore"):
            self.lam = np.clip(job.lam / source.units.gram, -1e300, 1e300).astype(job.dtype)
        self.k = np.array(job.splits, np.int64)
        self.p = np.int64(min(source.p, 2**62))
        self.curve = curve_fits(job, source)

    def climb(self, samples: Sample, count: int) -> Values:
        """The values of the first `count` seeds of `samples`; the others only fill the batch."""
        values = self.job.blank(count)
        on_host = cache(lambda: jax.device_get(samples))
        if self.curve:
            sizes = np.array(self.job.n)[self.curve]
            form = self.form(int(sizes.max()), None)._replace(solver="cholesky")
            found = self.backend.over_seeds(stages.curve, form, samples, self.inputs(sizes, None))
            for name, value in jax.device_get(found).items():
                values[name][:, self.curve] = value[:count]
        left = np.any(values["status"] == Status.UNRESOLVED, axis=(0, 2))
        for fit in np.flatnonzero(left):
            n, features = self.job.fits[fit]
            cells = {name: value[:, fit] for name, value in values.items()}
            form, inputs = self.form(n, features), self.inputs(n, features)
            self._fast(form, samples, inputs, cells)
            plain = Form(form.wide, form.rows, form.features)
            if form.solver == "cholesky" and np.any(cells["status"] == Status.UNRESOLVED):
                self._fast(plain, samples, inputs, cells)
            if self.job.dtype == "float64":
                for seed in np.flatnonzero(self.unsettled(cells)):
                    sample = jax.tree.map(lambda leaf, seed=seed: leaf[seed], on_host())
                    self._accurate(form, sample, inputs, {k: v[seed] for k, v in cells.items()})
        return values

    def unsettled(self, cells: Values) -> np.ndarray:
        """Which seeds still have a value that may not be trusted."""
        doubts = [cells["status"] == Status.UNRESOLVED]
        doubts += [self._loose_splits(cells)] if self.job.splits else []
        doubts += [self._loose_bounds(cells)] if self.job.lower_bounds else []
        return np.any([doubt.reshape(len(doubt), -1).any(axis=1) for doubt in doubts], axis=0)

    def form(self, n: int, features: int | None) -> Form:
        job, source = self.job, self.source
        wide = min(source.p, features or math.inf) > n
        rows = None
        if len(job.n) > 1:
            # Rows of padding would count as eigenvalues of the tails, but never enter XᵀX.
            exact = job.splits or job.lower_bounds or (wide and len(job.n) <= _EXACT_SHAPES)
            rows = n if exact else min(_bucket(n), source.n) if wide else source.n
        if features is not None:
            features = min(_bucket(features), source.head_width)
        explicit = [cut for cut in job.splits if cut < source.p]
        return Form(
            wide,
            rows,
            features,
            first_solver(job),
            splits.reach(explicit, n) if job.splits else None,
            max(cut for cut in job.splits if cut <= min(n, source.p)) if job.certify else None,
            job.lower_bounds,
        )

    def inputs(self, n: int | np.ndarray, features: int | None) -> Inputs:
        return Inputs(self.lam, self.k, np.asarray(n, np.int64), np.int64(features or 0), self.p)

    def _fast(self, form: Form, samples: Sample, inputs: Inputs, cells: Values) -> None:
        found = jax.device_get(self.backend.over_seeds(stages.fast, form, samples, inputs))
        left = cells["status"] == Status.UNRESOLVED
        for name, value in found.items():
            where = left if name in Risk._fields else slice(None)
            cells[name][where] = value[: len(left)][where]

    def _accurate(self, form: Form, sample: Sample, inputs: Inputs, cells: Values) -> None:
        plain = Form(form.wide, form.rows, form.features)

        def keep(found: dict, where: np.ndarray) -> None:
            for name, value in jax.device_get(found).items():
                cells[name][where] = value[where] if value.ndim else value

        if (left := cells["status"] == Status.UNRESOLVED).any():
            keep(stages.accurate(plain, sample, inputs, left), left)
        if self.job.lower_bounds and (left := self._loose_bounds(cells)).any():
            keep(stages.accurate_columns(plain, sample, inputs), left)
        if self.job.splits:
            left = self._loose_splits(cells) & self._mild_splits(cells)
            if form.wide and np.count_nonzero(left) >= _WORTH_A_NEW_FACTOR:
                keep(stages.later_splits(form, sample, inputs, self.k[left].min()), left)
            for cut in np.unique(self.k[self._loose_splits(cells)]):
                keep(stages.accurate_split(plain, sample, inputs, cut), self.k == cut)

    def _loose_splits(self, cells: Values) -> np.ndarray:
        """The splits whose error would show in an extreme, or in `condition` at some penalty."""
        allowed, error = loose_tolerance(np.dtype(self.job.dtype)), cells["smallest_error"]
        good = error <= allowed / 10 * cells["smallest"]
        good &= cells["largest_error"] <= allowed / 10 * cells["largest"]
        lowest, highest = (
            np.abs(cells[end][..., None] + self.lam) for end in ("smallest", "largest")
        )
        huge = (lowest + error[..., None]) * _RESOLVED_CONDITION <= highest
        return ~(good & np.all((error[..., None] <= allowed * lowest) | huge, axis=-1))

    @staticmethod
    def _mild_splits(cells: Values) -> np.ndarray:
        """The splits whose own tail seems conditioned well enough for the fast method."""
        with np.errstate(invalid="ignore"):
            return (
                _MILD_CONDITION * (cells["smallest"] - cells["smallest_error"]) > cells["largest"]
            )

    @staticmethod
    def _loose_bounds(cells: Values) -> np.ndarray:
        return np.isnan(cells["bias_floor"]) & (cells["status"] == Status.GOOD)


def _bucket(size: int) -> int:
    """The next of 32, 48, 64, 96, 128, …"""
    power = 2 ** max(5, (size - 1).bit_length())
    return power * 3 // 4 if 32 < size <= power * 3 // 4 else power
