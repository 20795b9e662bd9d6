from .group import GroupRidgeCV as GroupRidgeCV
from .ridge import RidgeCV as RidgeCV
from .tuning import TunedRidge as TunedRidge
from .tuning import tune_ridge as tune_ridge
