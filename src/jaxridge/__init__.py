"""Exact bias and variance of many ridge regressions at once, beside their theory.

The names in `__init__.pyi` are imported on first use, so that `import jaxridge` and
`jaxridge --help` stay quick.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
