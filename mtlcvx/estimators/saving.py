"""Fitted estimators on disk: NumPy arrays and one JSON header in a zip file, with no pickle."""

import json
import os
from copy import copy
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mtlcvx.arrays import Array, as_labels
from mtlcvx.estimators import named
from mtlcvx.estimators.adapting import Prior
from mtlcvx.estimators.base import Estimator
from mtlcvx.estimators.classifier import Classifier
from mtlcvx.estimators.curves import Curves
from mtlcvx.estimators.drafts import drafted
from mtlcvx.estimators.encoding import Encoding
from mtlcvx.estimators.features import FeatureSteps
from mtlcvx.estimators.generic import MultiTaskClassifier, MultiTaskRegressor
from mtlcvx.estimators.plain_values import from_plain, to_plain
from mtlcvx.estimators.posterior import Posterior
from mtlcvx.estimators.relations import Relations
from mtlcvx.estimators.saved_losses import loss_from_plain, loss_to_plain
from mtlcvx.estimators.training import name_of
from mtlcvx.kernels import KernelMap

FORMAT, VERSION = "mtlcvx model", 2

# The estimator's attributes, by their names in the header.
FITTED = {
    "tasks": "tasks_",
    "classes": "classes_",
    "n_columns": "n_features_in_",
    "columns": "_columns",
    "task_position": "_task_position",
    "offset_position": "_offset_position",
    "task_classes": "_task_classes",
    "unreached": "_unreached",
    "target_table": "_shared",
    "intercept_strength": "intercept_strength_",
    "intercepts": "_intercepts",
    "shared_intercept": "shared_intercept_",
    "objective": "objective_",
    "dual_gap": "dual_gap_",
    "converged": "converged_",
    "n_iter": "n_iter_",
}
ENCODING = ("n_columns", "levels", "shares", "gaps", "dates")
SHARED = ("column_means", "kernel_", "curve_")  # Arrays that are the same for every class.
OPTIONS = (
    "task_column",
    "offset_column",
    "all_tasks",
    "loss",
    "fit_intercept",
    "intercept_strength",
    "standardize",
    "curves",
    "tol",
    "max_iter",
    "class_weight",
)


def save(estimator: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file, whole or not at all.

    A cross-validated estimator is saved as the model that it chose, and ``solution_`` is not saved.
    Code is never saved. So a model with your own formulation or penalty predicts and adapts after
    loading, but cannot be fitted again. One with your own loss only predicts.

    Parameters
    ----------
    estimator : mtlcvx estimator
        The fitted model.
    path : str or path
        The file to write. It is a NumPy ``.npz`` archive, with no pickle.

    Examples
    --------
    >>> from mtlcvx import MTRLRegressor, as_table, datasets, load, save
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> save(MTRLRegressor(lambda2=0.5, task_column=-1).fit(X, y), "model.npz")
    >>> load("model.npz")
    MTRLRegressor(lambda2=0.5, task_column=-1)
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(f"save takes an mtlcvx estimator, got {type(estimator).__name__}.")
    check_is_fitted(estimator)
    # With more than two classes, the file holds the first class's model and then the others'.
    (header, arrays), *others = map(_taken_apart, getattr(estimator, "estimators_", [estimator]))
    if others:
        header["class_labels"] = to_plain(estimator.classes_)
        header["class_weight"] = to_plain(estimator.class_weight)
        header["other_classes"] = [own for own, _ in others]
    for k, (_, own) in enumerate(others, 1):
        arrays |= {f"{k}/{name}": part for name, part in own.items() if not name.startswith(SHARED)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with drafted(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def _taken_apart(estimator: Estimator) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays of a model with one solution."""
    formulation, steps, prior = name_of(estimator._model()[0]), estimator._steps, estimator._prior
    relations = estimator._relations() or Relations()
    options = {name: getattr(estimator, name) for name in OPTIONS if hasattr(estimator, name)}
    options["loss"] = loss_to_plain(estimator.loss)
    if estimator.all_tasks is not None:
        options["all_tasks"] = as_labels(estimator.all_tasks, "all_tasks")
    if hasattr(estimator, "best_params_"):  # These belong to the model that it chose.
        options["fit_intercept"] = estimator._intercepts
        options["intercept_strength"] = estimator.intercept_strength_ or None
    options["solver"] = estimator.solver if isinstance(estimator.solver, str) else "auto"
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": "classifier" if isinstance(estimator, Classifier) else "regressor",
        "named": isinstance(estimator, named.Named),
        "formulation": formulation,
        "params": to_plain(estimator.params_ if formulation else {}),
        "options": to_plain(options),
        "encoding": {name: to_plain(getattr(estimator._encoding, name)) for name in ENCODING},
    } | {key: to_plain(getattr(estimator, name, None)) for key, name in FITTED.items()}
    arrays = {
        "column_means": estimator._encoding.means,
        "coef": estimator.coef_,
        "intercept": estimator.intercept_,
        "shared_coef": estimator.shared_coef_,
        "prior_spreads": estimator._spreads,
        "task_matrix": relations.whole,
        "task_factor": relations.G,
        "task_rest": None if relations.G is None else relations.rest,
        "mean": steps.origin,
        "scale": steps.scale,
        "target_scale": estimator._target_scale,
        "prior_tasks": prior.tasks,
        "prior_centre": prior.centre,
        "noise": prior.noise,
        "dispersion": prior.dispersion,
        "row_weight": prior.row_weight,
    }
    if steps.kernel_map is not None:
        arrays |= {f"kernel_{name}": part for name, part in steps.kernel_map.to_arrays().items()}
    if steps.curves is not None:
        arrays |= {f"curve_{j}": table for j, table in steps.curves.tables.items()}
    if (posterior := estimator._posterior) is not None:
        arrays |= {f"posterior_{name}": part for name, part in posterior.to_arrays().items()}
    return header, {name: part for name, part in arrays.items() if part is not None}


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    mtlcvx estimator
        The fitted model.

    Raises
    ------
    ValueError
        If the file is damaged, or was written in a newer format.

    Examples
    --------
    >>> import numpy as np
    >>> from mtlcvx import MTRLRegressor, as_table, datasets, load, save
    >>> X, y = as_table(datasets.make_clustered(n_tasks=4, n_features=3, regression=True).train)
    >>> model = MTRLRegressor(task_column=-1).fit(X, y)
    >>> save(model, "model.npz")
    >>> np.allclose(load("model.npz").predict(X), model.predict(X))
    True
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != FORMAT or header["version"] < 1:
                    raise ValueError("its header names another format")
                if header["version"] == 1:
                    return _restore(*_from_version_1(header, dict(archive)))
                if header["version"] <= VERSION:
                    return _restore_all(header, dict(archive))
        except Exception as error:  # Damage shows in zipfile, zlib, NumPy or JSON, in many ways.
            raise ValueError(f"{path} is damaged, or is not an mtlcvx model ({error}).") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this mtlcvx reads only up to version "
        f"{VERSION}. Upgrade mtlcvx."
    )


def _from_version_1(header: dict[str, Any], arrays: dict[str, Array]) -> tuple[Any, Any]:
    """It had no offsets and one loss for all the tasks, whose noise was its dispersion too.

    Its columns were all numbers, and it has no means with which to fill a gap.
    """
    noise = np.full(len(arrays["intercept"]), float(header["noise"]))
    added: dict[str, Any] = {"offset_position": None, "task_classes": to_plain({}), "unreached": []}
    added["encoding"] = {"n_columns": header["n_columns"] - (header["task_position"] is not None)}
    added |= {"intercept_strength": 0.0, "shared_intercept": None}
    added["intercepts"] = from_plain(header["options"])["fit_intercept"]
    return header | added, arrays | {"noise": noise, "dispersion": noise, "row_weight": np.ones(())}


def _restore_all(header: dict[str, Any], arrays: dict[str, Array]) -> Estimator:
    models: list[Any] = [_restore(header, arrays)]
    for k, own in enumerate(header.get("other_classes", []), 1):
        mine = (name for name in arrays if name.startswith((f"{k}/", *SHARED)))
        models.append(_restore(own, {name.removeprefix(f"{k}/"): arrays[name] for name in mine}))
    if len(models) == 1:
        return models[0]
    whole = copy(models[0]).set_params(class_weight=from_plain(header["class_weight"]))
    whole.classes_, whole._loaded = from_plain(header["class_labels"]), None
    if len(whole.classes_) != len(models):
        raise ValueError("its weights do not match its classes")
    whole._gather(models)
    return whole


def _restore(header: dict[str, Any], arrays: dict[str, Array]) -> Estimator:
    estimator = _unfitted(header)
    for key, name in FITTED.items():
        if key != "classes" or isinstance(estimator, Classifier):
            setattr(estimator, name, from_plain(header[key]))
    if estimator._columns and all(isinstance(name, str) for name in estimator._columns):
        estimator.feature_names_in_ = np.array(estimator._columns, dtype=object)
    estimator.params_ = from_plain(header["params"])
    estimator.coef_, estimator.intercept_ = arrays["coef"], arrays["intercept"]
    whole, G = arrays.get("task_matrix"), arrays.get("task_factor")
    rest = float(arrays.get("task_rest", 0.0))
    estimator._loaded = None if whole is None and G is None else Relations(whole, G, rest)
    estimator._target_scale = arrays.get("target_scale")
    estimator._prior = Prior(
        arrays["prior_tasks"],
        arrays["prior_centre"],
        arrays["noise"],
        arrays["dispersion"],
        float(arrays["row_weight"]),
    )
    parts, tables = _under("kernel_", arrays), _under("curve_", arrays)
    posterior = _under("posterior_", arrays)
    curves = Curves({int(j): table for j, table in tables.items()}) if tables else None
    estimator.shared_coef_ = arrays.get("shared_coef")
    estimator._spreads = arrays.get("prior_spreads")
    estimator._posterior = Posterior.from_arrays(posterior) if posterior else None
    estimator.kernel = kernel_map = KernelMap.from_arrays(parts) if parts else None
    estimator._steps = FeatureSteps(arrays.get("mean"), arrays.get("scale"), kernel_map, curves)

    encoding = {name: from_plain(part) for name, part in header["encoding"].items()}
    estimator._encoding = Encoding(means=arrays.get("column_means"), **encoding)

    n_tasks = len(estimator.tasks_)
    n_features = len(parts["factor"] if parts else estimator._encoding.sources)
    n_features += len(estimator._steps.curve_sources)
    if estimator.coef_.shape != (n_tasks, n_features) or estimator.intercept_.shape != (n_tasks,):
        raise ValueError("its weights do not match its tasks and columns")
    if not (np.isfinite(estimator.coef_).all() and np.isfinite(estimator.intercept_).all()):
        raise ValueError("its weights are not all finite")
    return estimator


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def _unfitted(header: dict[str, Any]) -> Estimator:
    formulation = header["formulation"]
    params, options = from_plain(header["params"]), from_plain(header["options"])
    options["loss"] = loss_from_plain(options["loss"])
    classifier = {"classifier": True, "regressor": False}[header["kind"]]
    if header["named"]:
        for cls in vars(named).values():
            mine = getattr(cls, "formulation", None) == formulation and issubclass(cls, Estimator)
            if mine and issubclass(cls, Classifier) == classifier:
                return cls(**params, **options)
    generic = MultiTaskClassifier if classifier else MultiTaskRegressor
    return generic(formulation or _not_saved, params, **options)


def _not_saved(*data: Any, **options: Any) -> Any:
    raise ValueError("A user's own formulation is not saved with a model. Set it before fitting.")
