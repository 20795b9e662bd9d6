"""Several processes of `jax.distributed` that share one sweep's seeds."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")
_MESSAGE_BYTES = 2048


@dataclass(frozen=True)
class Hosts:
    count: int = 1
    index: int = 0

    @classmethod
    def joined(cls, distributed: bool) -> "Hosts":
        if not distributed:
            return cls()
        if not jax.distributed.is_initialized():
            raise ValueError("`distributed=True` needs `jax.distributed.initialize()` first.")
        return cls(jax.process_count(), jax.process_index())

    @property
    def leads(self) -> bool:
        return self.index == 0

    def gather(self, tree: Any) -> Any:
        """Every host's `tree`, stacked along a new first axis."""
        with jax.enable_x64(True):
            return multihost_utils.process_allgather(tree)

    def from_leader(self, tree: Any) -> Any:
        if self.count == 1:
            return tree
        with jax.enable_x64(True):
            shared = multihost_utils.broadcast_one_to_all(tree, is_source=self.leads)
        return jax.tree.map(lambda new, old: np.array(new, np.asarray(old).dtype), shared, tree)

    def together(self, step: Callable[[], T]) -> T:
        """Run `step` everywhere. If any host refuses it, all raise, and none is left waiting."""
        if self.count == 1:
            return step()
        failure = None
        try:
            outcome = step()
        except (ValueError, OSError, MemoryError) as error:
            failure = error
        text = str(failure or "").encode()[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
        messages = self.gather(np.frombuffer(text, np.uint8))
        if failure is not None:
            raise failure
        for index, message in enumerate(messages):
            if reason := message.tobytes().decode(errors="ignore").strip():
                raise ValueError(f"Process {index} stopped: {reason}")
        return outcome

    def check_same(self, study: Any) -> None:
        if self.count > 1:
            digest = hashlib.sha256(json.dumps(study).encode()).digest()
            digests = self.gather(np.frombuffer(digest, np.uint8))
            if (digests != digests[0]).any():
                raise ValueError(
                    "The processes were given different studies. Give all the same one."
                )
