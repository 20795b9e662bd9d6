"""Finished seeds on disk: a folder with the study's record and one small file per batch of seeds.

Every file appears atomically and holds only arrays, so a crash at any moment leaves a folder that
can be resumed, and opening one runs no code.
"""

import json
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxridge import files
from jaxridge.execution.job import Values

_SAVE_EVERY = 1.0  # seconds at first; the interval grows with the run, so that files stay few
_LONGEST_WAIT = 30.0


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._waiting: list[Values] = []
        self._opened = self._saved = time.monotonic()

    @classmethod
    @contextmanager
    def opened(cls, folder: Path, study: dict[str, Any]) -> Iterator["Checkpoint"]:
        """The checkpoint of `study`, held against other runs and saved however the block ends."""
        folder.mkdir(parents=True, exist_ok=True)
        with files.exclusively(folder / "lock", f"the checkpoint {folder}"):
            _check_study(folder, json.loads(json.dumps(study)))
            for draft in folder.glob(".draft-*"):
                draft.unlink()
            checkpoint = cls(folder)
            try:
                yield checkpoint
            finally:
                checkpoint.save()

    def restore(self, seeds: np.ndarray, values: Values, done: np.ndarray) -> None:
        """Fill `values` and mark `done` for those of `seeds` that are on disk."""
        order = np.argsort(seeds)
        ascending = seeds[order]
        for path in sorted(self.folder.glob("seeds-*.npz")):
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                    part = {name: archive[name] for name in ("seeds", *values)}
            except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
                continue  # damaged from outside; its seeds are computed again
            index = order[np.minimum(np.searchsorted(ascending, part["seeds"]), len(seeds) - 1)]
            asked = seeds[index] == part["seeds"]
            for name, value in values.items():
                value[index[asked]] = part[name][asked]
            done[index[asked]] = True

    def add(self, seeds: np.ndarray, values: Values) -> None:
        self._waiting.append(values | {"seeds": seeds})
        now = time.monotonic()
        if now - self._saved >= min(max(_SAVE_EVERY, (now - self._opened) / 50), _LONGEST_WAIT):
            self.save()

    def save(self) -> None:
        if not self._waiting:
            return
        part: dict[str, Any] = {
            name: np.concatenate([each[name] for each in self._waiting])
            for name in self._waiting[0]
        }
        with files.atomically(self.folder / f"seeds-{uuid.uuid4().hex}.npz") as draft:
            np.savez(draft, **part)
        self._waiting, self._saved = [], time.monotonic()


def _check_study(folder: Path, study: dict[str, Any]) -> None:
    record = folder / "study.json"
    way_out = "Choose another output, or delete that folder to start again."
    if not record.exists():
        if any(folder.glob("seeds-*.npz")):
            raise ValueError(f"The checkpoint {folder} has lost its study.json. {way_out}")
        with files.atomically(record) as draft:
            draft.write_text(json.dumps(study, indent=1), encoding="utf-8")
        return
    try:
        stored = dict(json.loads(record.read_text(encoding="utf-8")))
    except (ValueError, TypeError):
        raise ValueError(f"{record} is damaged. {way_out}") from None
    differing = [name for name in study | stored if study.get(name) != stored.get(name)]
    if differing:
        raise ValueError(
            f"The checkpoint {folder} belongs to another study or version: it differs in "
            f"{', '.join(differing)}. {way_out}"
        )
