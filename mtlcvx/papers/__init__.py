"""The two papers' own algorithms, and their non-convex baselines.

`bmrm`, `gradient_projection` and `single_shot` are what ``solve(problem, solver=...)`` runs for
those names. For other settings, pass an instance of their class as ``solver``.
"""

from mtlcvx.papers.alternation import LocalFit
from mtlcvx.papers.latent_tasks import GoMtlFit, go_mtl
from mtlcvx.papers.shared_models import ShamoFit, shamo
from mtlcvx.solvers.published.bmrm import BMRM, Cut
from mtlcvx.solvers.published.gradient_projection import GradientProjection, SingleShot
from mtlcvx.solvers.published.projection import project

bmrm = BMRM()
gradient_projection = GradientProjection()
single_shot = SingleShot()

__all__ = [
    "BMRM",
    "Cut",
    "GoMtlFit",
    "GradientProjection",
    "LocalFit",
    "ShamoFit",
    "SingleShot",
    "bmrm",
    "go_mtl",
    "gradient_projection",
    "project",
    "shamo",
    "single_shot",
]
