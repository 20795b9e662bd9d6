"""Draw the figures of docs/gallery.md by running its code.

Each Python block that is followed by an image leaves its axes in `ax`, or its figure in `figure`.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import matplotlib

from jaxridge import files

PAGE = Path(__file__).resolve().parents[1] / "docs" / "gallery.md"
_BLOCK = re.compile(r"```python\n(.*?)```\s*(?:!\[[^\]]*\]\(images/([\w.]+)\))?", re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=PAGE.parent / "images", help="a folder")
    parser.add_argument("--overwrite", action="store_true", help="replace existing images")
    options = parser.parse_args()
    blocks = _BLOCK.findall(PAGE.read_text(encoding="utf-8"))
    try:
        for name in [name for _, name in blocks if name]:
            files.check_writable(options.output / name, options.overwrite, "--overwrite")
    except OSError as error:
        parser.error(str(error))

    matplotlib.use("agg")
    matplotlib.rcParams["figure.figsize"] = (6.4, 4)
    names: dict[str, Any] = {}
    for code, name in blocks:
        exec(code, names)
        if name:
            figure = names.pop("figure", None) or names.pop("ax").figure
            with files.atomically(options.output / name) as draft:
                figure.savefig(draft, dpi=90)
            print(f"Wrote {options.output / name}", flush=True)


if __name__ == "__main__":
    main()
