"""Importing a package's names on first use, so that the command starts quickly."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, homes: dict[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A module `__getattr__` for the names in each home, or the home itself if it lists none."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in (names or (home,)):
                module = import_module(f"{package}.{home}")
                return getattr(module, name) if names else module
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
