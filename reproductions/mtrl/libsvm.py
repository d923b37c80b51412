"""The paper's SVM on Landmine, by the paper's own library.

On many tasks the optimum is w = 0, and AUC then ranks rows by whatever error the solver leaves.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn.svm import SVC

from mtlcvx import TaskData, datasets, formulations, solve
from reproductions.mtrl.experiments import load_landmine, quarters
from reproductions.selection import Outcome, Split, auc


def landmine(percent: int, seed: int, strengths: Sequence[float]) -> tuple[Outcome, int]:
    """libSVM's outcome, and the number of tasks whose optimal weights are zero."""
    train, validation, test = datasets.standardize(*quarters(load_landmine(), percent, seed))

    def fit(C: float) -> SimpleNamespace:
        models = [SVC(kernel="linear", C=C).fit(*train.task(t)) for t in range(train.n_tasks)]
        W = np.vstack([model.coef_ for model in models]).T
        b = np.hstack([model.intercept_ for model in models])
        return SimpleNamespace(
            predict=partial(TaskData.predict, W=W, intercept=b), objective=np.nan
        )

    split = Split(train, validation, test, auc)
    outcome = split.choose(({"C": C}, fit(C)) for C in strengths[::-1])[1]
    # If w = 0 is optimal at one C, it minimises the loss, and so is optimal at every C.
    problem = formulations.independent(train, 1.0, "hinge", average=False, fit_intercept=True)
    lengths = np.linalg.norm(solve(problem, tol=1e-10).W, axis=0)
    return outcome, int(np.sum(lengths < 1e-4))
