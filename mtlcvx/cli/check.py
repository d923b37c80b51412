"""``mtlcvx check``: certify another program's weights, on the data exactly as given."""

from argparse import Namespace

from mtlcvx import certify
from mtlcvx.cli import models
from mtlcvx.cli.arguments import option
from mtlcvx.cli.dataset import is_mat, read_dataset
from mtlcvx.cli.printing import printable
from mtlcvx.cli.weights_file import Axes, read_weights
from mtlcvx.losses import as_loss

STATUS = {"optimal": 0, "suboptimal": 1, "infeasible": 1, "undecided": 3}


def run(arguments: Namespace) -> int:
    params, missing = models.given_parameters(arguments)
    if missing:
        needed = " and ".join(map(option, missing))
        raise ValueError(f"To check an answer to --model {arguments.model}, give {needed}.")
    model = models.MODELS[arguments.model]
    given, usual = models.given_loss(arguments), as_loss(model.usual_loss)
    dataset = read_dataset(arguments, given or (None if usual.classification else usual))
    loss = given or (usual if dataset.classes else as_loss("squared"))
    axes = Axes(dataset.features, dataset.tasks, is_mat(arguments.table))
    W, intercept, assumptions = read_weights(arguments.weights, axes, arguments)

    # A row of zeros is what a program writes when it fits no intercepts.
    fit_intercept = arguments.intercept or (intercept is not None and bool(intercept.any()))
    average = arguments.losses == "mean" if arguments.losses else model.average
    data, offset = dataset.observations()
    problem = model.build(
        data,
        loss=loss,
        fit_intercept=fit_intercept,
        average=average,
        offset=offset,
        **params,
        **models.class_weight(arguments, dataset.classes),
    )
    intercepts = "given" if intercept is not None else "the best for these weights"
    print(f"Data: {dataset}")
    print(
        f"Problem: {arguments.model}, {' '.join(f'{k}={v:.15g}' for k, v in params.items())}, "
        f"{'mean' if average else 'summed'} {arguments.loss or loss.name} loss; "
        f"intercepts: {intercepts if fit_intercept else 'none'}"
    )
    print(*map(printable, assumptions), "", sep="\n", flush=True)
    report = certify(problem, W, intercept, tol=arguments.tol, time_limit=arguments.time_limit)
    print(report)
    return STATUS[report.verdict]
