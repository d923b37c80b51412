"""Estimators in the style of scikit-learn. The task is a column of X."""

from mtlcvx.estimators.generic import MultiTaskClassifier, MultiTaskRegressor
from mtlcvx.estimators.named import (
    ASAPClassifier,
    ASAPRegressor,
    IndependentClassifier,
    IndependentRegressor,
    L21Classifier,
    L21Regressor,
    MTRLClassifier,
    MTRLRegressor,
    PooledClassifier,
    PooledRegressor,
    TraceNormClassifier,
    TraceNormRegressor,
)
from mtlcvx.estimators.saving import load, save
from mtlcvx.estimators.tables import append_tasks, as_table

__all__ = [
    "ASAPClassifier",
    "ASAPRegressor",
    "IndependentClassifier",
    "IndependentRegressor",
    "L21Classifier",
    "L21Regressor",
    "MTRLClassifier",
    "MTRLRegressor",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "PooledClassifier",
    "PooledRegressor",
    "TraceNormClassifier",
    "TraceNormRegressor",
    "append_tasks",
    "as_table",
    "load",
    "save",
]
