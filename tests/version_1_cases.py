"""The models in files/version_1. To write them, run this file under the release that had it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import mtlcvx

FOLDER = Path(__file__).parent / "files" / "version_1"
ROWS = np.sin(np.arange(36.0) ** 2).reshape(12, 3)
TASK = np.arange(12) % 3
Y = ROWS[:, 0] * TASK + ROWS[:, 1]
FRAME = pd.DataFrame({"site": TASK, "a": ROWS[:, 0], "b": pd.Categorical(np.arange(12) % 4)})
SPARSE = sparse.csr_array(np.c_[ROWS.clip(0), TASK])
CASES = {
    "kernel": ("MTRLRegressor", {"kernel": "rbf", "task_column": "site"}, FRAME, Y),
    "numeric_category": ("L21Regressor", {"task_column": 0}, FRAME, Y),
    "target_columns": ("ASAPClassifier", {"loss": "hinge"}, ROWS, np.c_[Y > 0, Y < 0.5]),
    "sparse": ("PooledClassifier", {"task_column": -1, "fit_intercept": "shared"}, SPARSE, Y > 0),
}


def outputs(model, X):
    values = getattr(model, "decision_function", model.predict)(X)
    return {"values": values.tolist(), "correlations": model.correlations_.tolist()}


if __name__ == "__main__":
    expected = {}
    for name, (kind, options, X, y) in CASES.items():
        model = getattr(mtlcvx, kind)(standardize=True, **options).fit(X, y)
        mtlcvx.save(model, FOLDER / f"{name}.npz")
        expected[name] = outputs(model, X)
    (FOLDER / "outputs.json").write_text(json.dumps(expected) + "\n")
