"""The options that every estimator takes, and how a class states its own."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, dataclass_transform

from mtlcvx.documenting import described_by
from mtlcvx.kernels import KernelMap
from mtlcvx.losses import LossLike


@dataclass_transform(eq_default=False)
def parameters(cls: Any) -> Any:
    """Write the ``__init__`` that scikit-learn asks for, from the fields of a class.

    The docstring gains the parameters and the attributes that the parent classes describe.
    """
    return described_by(*cls.__mro__[1:])(dataclass(eq=False, repr=False)(cls))


@parameters
class CommonOptions:
    """The parameters that every estimator has.

    Parameters
    ----------
    task_column : str or int, optional
        The name or the position of the column of X that holds each row's task. Labels may be text,
        whole numbers, dates or categories. With None, y has one column per task.
    offset_column : str or int, optional
        The name or the position of a column of X that is added to each row's linear prediction. For
        counts, it holds the logarithm of the exposure.
    all_tasks : sequence, optional
        All the tasks in the order wanted, including any that have no rows.
    loss : str, Loss or dict
        "squared", "poisson" or "square_root"; a `mtlcvx.Loss`, such as ``losses.Quantile(0.9)``; or
        a dictionary of losses by task label, in which some may be for classes.
    fit_intercept : bool, "auto", "shrunk" or "shared"
        True fits an unpenalised intercept per task, and "shrunk" draws these towards their mean.
        "shared" fits one for all the tasks, in a pooled model only.

        "auto" means "shrunk" in classifiers, cross-validated estimators and the hierarchical model,
        and True in the other regressors. It also means True if y has one column per task, or the
        tasks have different losses. In the ``independent`` and ``l1`` models it never links the
        tasks: a classifier's intercepts each get a weak prior, and a regressor's are free.
    intercept_strength : float, optional
        How strongly "shrunk" intercepts are drawn together. By default it is estimated from the
        data. With ``fit_intercept=True``, it draws each towards zero instead.
    standardize : bool
        Whether to put the features on one scale before they are penalised: unit variance, or less
        for rare counts and indicators. A regressor also scales each column of a matrix y, under the
        squared, quantile and square-root losses. The task and offset columns are left alone.
        ``coef_`` and the predictions are in the original units.
    kernel : str or mtlcvx.kernels.KernelMap, optional
        "rbf", "polynomial" or "precomputed", for a non-linear model. To set the kernel's own
        parameters, pass a ``KernelMap``.
    tol : float
        The largest relative duality gap to accept, as in `mtlcvx.solve`.
    solver : str or callable
        The method, as in `mtlcvx.solve`. "auto" chooses one.
    max_iter : int
        The most iterations of the solver.
    """

    _: KW_ONLY
    task_column: Hashable = None
    offset_column: Hashable = None
    all_tasks: Any = None
    loss: LossLike = "squared"
    fit_intercept: bool | Literal["auto", "shrunk", "shared"] = "auto"
    intercept_strength: float | None = None
    standardize: bool = False
    kernel: str | KernelMap | None = None
    tol: float = 1e-6
    solver: Any = "auto"
    max_iter: int = 100_000
