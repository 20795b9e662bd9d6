from . import designs as designs
from . import estimators as estimators
from . import kernels as kernels
from . import plot as plot
from . import signals as signals
from . import spectra as spectra
from . import tables as tables
from .api.advice import advise as advise
from .api.families import sweep_many as sweep_many
from .api.optimum import best_lam as best_lam
from .api.optimum import lam_grid as lam_grid
from .api.predictions import bounds as bounds
from .api.predictions import mixture_weights as mixture_weights
from .api.simulation import draw as draw
from .api.simulation import evaluate as evaluate
from .api.simulation import plan as plan
from .api.simulation import sweep as sweep
from .api.storage import load as load
from .api.storage import save as save
from .api.summary import summarize as summarize
from .estimators import GroupRidgeCV as GroupRidgeCV
from .estimators import RidgeCV as RidgeCV
from .problem import Problem as Problem

__version__: str
