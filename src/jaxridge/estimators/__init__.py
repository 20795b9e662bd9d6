"""Ridge fits to real data, with the penalty chosen by cross-validation.

Names are imported on first use, so that `tune_ridge` loads neither scikit-learn nor JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
