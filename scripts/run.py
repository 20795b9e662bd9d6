"""Set up .venv on first use, then run the `jaxridge` command or the tests in it.

    python scripts/run.py sweep negative_penalty
    python scripts/run.py test

Only Python is needed. Set JAXRIDGE_EXTRAS=cuda12 or cuda13 to install for a GPU.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras: list[str]) -> None:
    """Install the project, unless these extras of this pyproject.toml are already there."""
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()[:16]
    stamps = [HOME / f"installed-{project}-{extra}" for extra in ("base", *extras)]
    if PYTHON.exists() and all(stamp.exists() for stamp in stamps):
        return
    print(f"Installing into {HOME}; this takes a minute or two, once.", file=sys.stderr)
    venv.create(HOME, with_pip=True)
    target = f".[{','.join(extras)}]" if extras else "."
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", target], cwd=ROOT):
        sys.exit("The installation failed; see pip's messages above.")
    for stamp in stamps:
        stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jaxridge needs Python 3.11 or newer.")
    extras = os.environ.get("JAXRIDGE_EXTRAS", "").replace(",", " ").split()
    if arguments[:1] == ["test"]:
        set_up([*extras, "dev"])
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *arguments[1:]], cwd=ROOT)
    set_up(extras)
    command = [str(PYTHON), "-m", "jaxridge", *arguments]
    if os.name == "nt":
        return subprocess.call(command)
    return os.execv(PYTHON, command)  # so that signals reach the command itself


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
