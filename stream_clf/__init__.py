"""Classifiers that give the in-memory answer on data of any size, in bounded memory."""

import lazy_loader

__version__ = "0.1.0"

# The names in `__init__.pyi` load on first use: scikit-learn, numba and Dask take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
