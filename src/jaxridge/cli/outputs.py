"""The files of one `jaxridge sweep`: which may be replaced, and writing them."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

import jaxridge
from jaxridge import files, stream
from jaxridge.cli.study_file import Study


@dataclass(frozen=True)
class Outputs:
    result: Path
    figure: Path | None
    table: Path | None
    study_key: str
    seeds: np.ndarray
    overwrite: bool

    @classmethod
    def of(cls, study: Study, result: Path, figure: bool, csv: bool, overwrite: bool) -> "Outputs":
        if result.suffix != ".nc":
            raise ValueError(f"The result {result} must end in .nc; --csv adds a table beside it.")
        seeds = study.shared["seeds"]
        return cls(
            result,
            result.with_suffix(".png") if figure else None,
            result.with_suffix(".csv") if csv else None,
            _key(study),
            np.asarray(seeds) if np.ndim(seeds) else np.arange(seeds),
            overwrite,
        )

    @property
    def checkpoint(self) -> Path:
        return self.result.with_suffix(".checkpoint")

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.result, self.table, self.figure) if path]

    def check(self) -> xr.Dataset | None:
        """Refuse to lose anything. Returns the result if it is already complete.

        A result of the same study with fewer seeds may be replaced, as the new one contains it,
        and so may its figure and its table.
        """
        earlier = None if self.overwrite else self._earlier()
        for path in self.paths:
            ours = earlier is not None and (path != self.table or _tabulates(path, earlier))
            files.check_writable(path, self.overwrite or ours, "--overwrite")
        return earlier if earlier is not None and np.array_equal(earlier.seed, self.seeds) else None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. Another study's seeds are discarded with --overwrite, and without
        it the sweep will refuse them."""
        self.checkpoint.mkdir(exist_ok=True)
        with files.exclusively(self.checkpoint / "command", str(self.result)):
            marker = self.checkpoint / "key"
            if self.overwrite and marker.exists() and marker.read_text("utf-8") != self.study_key:
                for folder in self.checkpoint.glob("case-*"):
                    shutil.rmtree(folder)
                for pattern in ("seeds-*.npz", "study.json", marker.name):
                    for path in self.checkpoint.glob(pattern):
                        path.unlink()
            if not marker.exists():
                with files.atomically(marker) as draft:
                    draft.write_text(self.study_key, "utf-8")
            yield

    def write(self, result: xr.Dataset, only_missing: bool) -> list[Path]:
        written = [path for path in self.paths if not (only_missing and path.exists())]
        for path in written:
            if path == self.figure:
                with files.atomically(path) as draft:
                    jaxridge.plot.overview(result).savefig(draft, dpi=130)
            else:
                jaxridge.save(result.assign_attrs(study_key=self.study_key), path, overwrite=True)
        return written

    def _earlier(self) -> xr.Dataset | None:
        """The stored result, if it is of this study and has no seeds but those asked for."""
        try:
            stored = jaxridge.load(self.result)
        except (ValueError, OSError):
            return None
        same = stored.attrs.get("study_key") == self.study_key
        return stored if same and np.isin(stored.seed, self.seeds).all() else None


def _tabulates(path: Path, result: xr.Dataset) -> bool:
    """Whether `path` is a table of `result`, and not the user's own data under the same name."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return set(result) <= set(file.readline().strip().split(","))


def _key(study: Study) -> str:
    """A digest of everything in the study but its seeds."""

    def plain(value: object) -> object:
        if isinstance(value, jaxridge.Problem):
            return value.describe()
        # A default grid is computed, and so may differ between machines in its last digits.
        return [f"{number:.12g}" for number in np.asarray(value, float)]

    shared = {name: value for name, value in study.shared.items() if name != "seeds"}
    record = [list(study.cases.items()), shared, stream.VERSION]
    return hashlib.sha256(json.dumps(record, default=plain, sort_keys=True).encode()).hexdigest()
