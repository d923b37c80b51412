"""Convex multi-task learning: exact formulations, fast solvers and certified answers."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that solving a
# problem does not wait for scikit-learn, matplotlib or CVXPY.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
