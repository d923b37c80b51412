"""Synthetic tasks, public data sets, and ways to split and scale them."""

from mtlcvx.datasets.benchmark import Benchmark
from mtlcvx.datasets.digits import make_digit_tasks
from mtlcvx.datasets.files import find_file
from mtlcvx.datasets.loaders import load_landmine, load_parkinsons, load_processed_acl, load_school
from mtlcvx.datasets.matlab import read_mat
from mtlcvx.datasets.preparing import split, standardize
from mtlcvx.datasets.reviews import threshold_tasks
from mtlcvx.datasets.synthetic import make_clustered, make_plus, make_two_groups, make_xor

__all__ = [
    "Benchmark",
    "find_file",
    "load_landmine",
    "load_parkinsons",
    "load_processed_acl",
    "load_school",
    "make_clustered",
    "make_digit_tasks",
    "make_plus",
    "make_two_groups",
    "make_xor",
    "read_mat",
    "split",
    "standardize",
    "threshold_tasks",
]
