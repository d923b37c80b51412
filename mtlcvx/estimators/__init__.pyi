from .generic import MultiTaskClassifier, MultiTaskRegressor
from .named import (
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
from .saving import load, save
from .tables import append_tasks, as_table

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
