"""Estimators in the style of scikit-learn. The task is a column of X."""

import lazy_loader

# As for the whole package, so that reading a table does not wait for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
