"""The compiled steps of a chunk. Each takes a static `Form`, one seed's sample, and `Inputs`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxridge.kernels import columns, heads, risk, splits
from jaxridge.kernels.accurate import accurate_risk
from jaxridge.kernels.factors import Eigen
from jaxridge.kernels.sample import Sample


class Form(NamedTuple):
    """All that decides which code is compiled, besides the shapes of the arrays."""

    wide: bool
    rows: int | None  # padded; None keeps the sample's own
    features: int | None  # padded; None fits every column
    solver: str = "eigh"
    split_reach: int | None = None
    certified_reach: int | None = None
    lower_bounds: bool = False


class Inputs(NamedTuple):
    lam: Any
    k: Any
    n: Any
    features: Any
    p: Any


def fast(form: Form, sample: Sample, inputs: Inputs) -> dict[str, Array]:
    sample, lam = _view(form, sample, inputs), inputs.lam
    eigen = Eigen.of(risk.small_gram(sample, form.wide))  # compiled away if nothing uses it
    if form.solver == "eigh":
        values = risk.by_eigh(sample, eigen, lam, form.wide)._asdict()
    else:
        values = risk.by_cholesky(sample, lam, form.wide)._asdict()
    if form.split_reach is not None:
        found = splits.all_splits(sample, eigen, inputs.k, form.split_reach, inputs.p, form.wide)
        values |= found._asdict()
    if form.certified_reach is not None:
        values |= heads.split_facts(sample, inputs.k, form.certified_reach)._asdict()
    if form.lower_bounds:
        bounds, good = columns.fast_column_bounds(sample, eigen, lam, form.wide)
        values |= {name: jnp.where(good, v, jnp.nan) for name, v in bounds._asdict().items()}
    return values


def curve(form: Form, sample: Sample, inputs: Inputs) -> dict[str, Array]:
    """The risk at every size in `inputs.n`, with the axes (n, lam)."""
    largest = _view(form, sample, inputs._replace(n=inputs.n.max()))
    found = risk.learning_curve(largest, inputs.lam, inputs.n)
    return {name: value.swapaxes(0, 1) for name, value in found._asdict().items()}


# The accurate stages take one seed at a time, so that they really skip what is not wanted.


@partial(jax.jit, static_argnums=0)
def accurate(form: Form, sample: Sample, inputs: Inputs, wanted: Array) -> dict[str, Array]:
    return accurate_risk(_view(form, sample, inputs), inputs.lam, wanted)._asdict()


@partial(jax.jit, static_argnums=0)
def accurate_columns(form: Form, sample: Sample, inputs: Inputs) -> dict[str, Array]:
    return columns.accurate_column_bounds(_view(form, sample, inputs), inputs.lam)._asdict()


@partial(jax.jit, static_argnums=0)
def later_splits(form: Form, sample: Sample, inputs: Inputs, first: Array) -> dict[str, Array]:
    """The fast method for the splits from `first` on, free of the large columns before it."""
    sample = _view(form, sample, inputs).without_first(first)
    eigen = Eigen.of(risk.small_gram(sample, wide=True))
    found = splits.all_splits(sample, eigen, inputs.k, form.split_reach or 0, inputs.p, wide=True)
    return found._asdict()


@partial(jax.jit, static_argnums=0)
def accurate_split(form: Form, sample: Sample, inputs: Inputs, k: Array) -> dict[str, Array]:
    sample = _view(form, sample, inputs)
    return splits.one_split(sample, *splits.tail_factor(sample, k))._asdict()


def _view(form: Form, sample: Sample, inputs: Inputs) -> Sample:
    if form.rows is not None:
        sample = sample.first_rows(inputs.n, form.rows)
    if form.features is not None:
        sample = sample.first_features(inputs.features, form.features)
    return sample
