"""The files of one `jaxridge sweep`: which may be replaced, and writing them."""

import hashlib
import json
import shutil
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

    @classmethod
    def of(cls, study: Study, result: Path, figure: bool, csv: bool) -> "Outputs":
        if result.suffix != ".nc":
            raise ValueError(f"The result {result} must end in .nc; --csv adds a table beside it.")
        return cls(
            result,
            result.with_suffix(".png") if figure else None,
            result.with_suffix(".csv") if csv else None,
            _key(study),
        )

    @property
    def checkpoint(self) -> Path:
        return self.result.with_suffix(".checkpoint")

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.result, self.table, self.figure) if path]

    def check(self, seeds: np.ndarray, overwrite: bool) -> xr.Dataset | None:
        """Refuse to lose anything. Returns the result if it is already complete.

        A result of the same study with fewer seeds may be replaced, as the new one contains it.
        """
        earlier = None if overwrite else self._same_study()
        extends = earlier is not None and bool(np.isin(earlier.seed, seeds).all())
        for path in self.paths:
            files.check_writable(path, overwrite or extends, "--overwrite")
        return earlier if earlier is not None and np.array_equal(earlier.seed, seeds) else None

    def claim_checkpoint(self, overwrite: bool) -> None:
        """With --overwrite, discard the seeds of another study; without, they will be refused."""
        marker = self.checkpoint / "key"
        if marker.exists() and marker.read_text(encoding="utf-8") != self.study_key and overwrite:
            for entry in self.checkpoint.glob("case-*"):
                shutil.rmtree(entry)
            for entry in (
                *self.checkpoint.glob("seeds-*.npz"),
                self.checkpoint / "study.json",
                marker,
            ):
                entry.unlink(missing_ok=True)
        if not marker.exists():
            with files.atomically(marker) as draft:
                draft.write_text(self.study_key, encoding="utf-8")

    def write(self, result: xr.Dataset, only_missing: bool) -> list[Path]:
        written = [path for path in self.paths if not (only_missing and path.exists())]
        for path in written:
            if path == self.figure:
                with files.atomically(path) as draft:
                    jaxridge.plot.overview(result).savefig(draft, dpi=130)
            else:
                jaxridge.save(result.assign_attrs(study_key=self.study_key), path, overwrite=True)
        return written

    def _same_study(self) -> xr.Dataset | None:
        try:
            earlier = jaxridge.load(self.result)
        except (ValueError, OSError):
            return None
        return earlier if earlier.attrs.get("study_key") == self.study_key else None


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
