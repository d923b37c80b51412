"""Small tables with a task column, for the tests of estimators and model selection."""

import numpy as np
import pandas as pd

SITES = ["north", "007", "NA", "south", "east", "west"]
FEATURES = ["a", "b", "c", "d"]


def site_table(n_rows=30, seed=0, noise=0.5):
    """Shuffled rows of six sites, of which the first three share a model, as do the last three."""
    rng = np.random.default_rng(seed)
    task = rng.permutation(np.arange(6).repeat(n_rows))
    features = rng.standard_normal((len(task), 4))
    weights = np.array([[2.0, -1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 2.0]])[task // 3]
    y = np.vecdot(features, weights) + 0.1 * task + noise * rng.standard_normal(len(task))
    X = pd.DataFrame(features, columns=FEATURES)
    X.insert(1, "site", np.array(SITES)[task])
    return X, y


def labelled_table(n_rows=30, seed=0):
    X, y = site_table(n_rows, seed)
    return X, np.where(y > 0, "yes", "no")


def numbered(X):
    """The table as an array of floats, with task numbers last."""
    return np.column_stack([X[FEATURES], X["site"].map(SITES.index).astype(float)])
