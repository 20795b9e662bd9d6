"""Where a fit runs. The algebra is written once, for NumPy and JAX arrays alike.

On a CPU NumPy wins: it has a symmetric product, and nothing to compile for each new shape.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

# A CPU does this many multiplications in less time than a GPU takes to start.
SMALL_WORK = 1e10


def has_gpu() -> bool:
    if find_spec("jax_plugins") is None:  # spares a CPU-only installation the import of JAX
        return False
    import jax

    return jax.default_backend() == "gpu"


@contextmanager
def full_precision() -> Iterator[None]:
    import jax

    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


@contextmanager
def arrays_for(n: int, p: int, targets: int) -> Iterator[Any]:
    """The array library for a fit of this size, working in float64."""
    if n * min(n, p) * (p + targets) < SMALL_WORK or not has_gpu():
        yield np
        return
    import jax.numpy as jnp

    with full_precision():
        yield jnp


def block_entries(xp: Any) -> int:
    """How large a temporary should be: within a CPU's cache, or enough to fill a GPU."""
    return 2**19 if xp is np else 2**26
