"""The two papers' own algorithms, as methods for `solve`."""

from mtlcvx.solvers.method import Method
from mtlcvx.solvers.published.bmrm import BMRM
from mtlcvx.solvers.published.gradient_projection import GradientProjection, SingleShot

PAPER_METHODS: dict[str, Method] = {
    "bmrm": BMRM(),
    "gradient_projection": GradientProjection(),
    "single_shot": SingleShot(),
}
