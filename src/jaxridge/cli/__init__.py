"""The `jaxridge` command. Heavy libraries are imported inside the commands that use them."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxridge import __version__
from jaxridge.cli import fit, studies

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(studies.sweep)
app.command()(studies.bounds)
app.command()(fit.fit)
app.command()(studies.examples)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxridge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Exact ridge risk beside the theory of benign overfitting, and ridge fits to real data."""


def main() -> None:
    _collect_garbage_less()
    _reuse_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has a λ
    warnings.showwarning = _show_warning
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app()
    except (ValueError, TypeError, OSError, MemoryError) as error:
        if os.environ.get("JAXRIDGE_TRACEBACK"):
            raise
        sys.exit(f"error: {error}")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _collect_garbage_less() -> None:
    """The libraries' objects are not garbage, and searching them slows both import and exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _reuse_compiled_code() -> None:
    """Turn on JAX's compilation cache, unless the user's environment has its own settings."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(home / "jaxridge"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # Some versions of XLA log a false error about the CPU's features for every cached program.
    # The cache is keyed by those features, and real failures arrive as exceptions.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # A cache that is read-only, or was cut short by a crash, only costs a compilation.
    warnings.filterwarnings("ignore", message="Error (reading|writing) persistent compilation")
