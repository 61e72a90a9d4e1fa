"""The type of a fitting function, for the code that wraps one."""

from collections.abc import Callable

from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.record import FitRecord
from bptorch.settings import FitSettings

Fit = Callable[[Dataset, FitSettings, Context], FitRecord]
