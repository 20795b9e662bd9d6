"""Running the command as a user does."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CACHE = tempfile.TemporaryDirectory()

STUDY = """
n = 30
lam = { start = -0.1, stop = 2.0, num = 8 }
seeds = 70
noise_std = 0.5

[spectrum]
kind = "power_law"
p = 200
alpha = 1.0

[signal]
kind = "leading"
values = [1.0, 0.5]
"""


def start(folder: Path, *arguments, environment=None, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "jaxridge", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"XDG_CACHE_HOME": _CACHE.name} | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        **options,
    )


def finish(process):
    output = process.communicate(timeout=240)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def run(folder, *arguments, **options):
    return finish(start(folder, *arguments, **options))
