"""The commands and their options. Nothing heavy is imported, so that --help is quick."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from mtlcvx.cli.printing import printable

METRICS = ("auc", "accuracy", "balanced_accuracy", "log_loss", "rmse", "mse", "mae", "r2", "loss")
TABLE = "a text or Parquet file with a header, or a .mat file with cell arrays"
COLUMNS: dict[str, Any] = {"action": "extend", "nargs": "+", "default": [], "metavar": "COLUMN"}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mtlcvx: error: {printable(message)}. See {self.prog} --help.\n")


def option(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def parse(argv: Sequence[str] | None) -> Namespace:
    """The first reading answers --help. The second knows the models, which are slow to import."""
    first, _ = parser().parse_known_args(argv)
    if first.command not in ("fit", "check", "battery"):
        return parser().parse_args(argv)
    from mtlcvx.cli.models import PARAMETERS

    arguments = parser(PARAMETERS).parse_args(argv)
    if arguments.model is None:
        lambdas = arguments.lambda1 is not None or arguments.lambda2 is not None
        arguments.model = "mtrl" if lambdas or arguments.command == "check" else "hierarchical"
    return arguments


def parser(parameters: Sequence[str] = ()) -> ArgumentParser:
    top = Parser(prog="mtlcvx", description="Convex multi-task learning with certified answers.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, usage, summary, add_options in (
        ("demo", "", "fit both papers' models to handwritten digits", _demo),
        ("fit", "TABLE --task COLUMN --target COLUMN ", "tune, score and save a model", _fit),
        ("models", "", "list the models and the losses of fit and check", lambda _: None),
        ("predict", "MODEL TABLE ", "apply a saved model to new rows", _predict),
        (
            "check",
            "TABLE --task COLUMN --target COLUMN --weights FILE ",
            "prove how far another program's weights are from the optimum",
            _check,
        ),
        ("battery", "FOLDER ", "write test problems for a solver in any language", _battery),
        ("judge", "FOLDER ", "judge the answers that a solver wrote into a battery", _judge),
    ):
        command = commands.add_parser(
            name,
            prog=f"mtlcvx {name}",
            usage=f"%(prog)s {usage}[options]",
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
        )
        add_options(command)
        for parameter in parameters:
            command.add_argument(option(parameter), type=float, metavar="X")
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return top


def _demo(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, help="deals the images out (default: 0)")


def _fit(command: ArgumentParser) -> None:
    _data(command)
    command.add_argument("--categorical", **COLUMNS, help="features whose numbers are only codes")
    command.add_argument(
        "--sample-weight",
        metavar="COLUMN",
        help="whole numbers count rows; with any others, only the ratios matter",
    )
    add = _model(
        command,
        "hierarchical, or mtrl if a lambda is given",
        "tuned unless given",
        "logistic for classes, else squared",
    )
    add("--curves", action="store_true", help="smooth curves in the hierarchical model's mean")
    add("--intercept", action=BooleanOptionalAction, default=True, help="(default: on)")
    add("--free-intercepts", action="store_true", help="do not shrink the tasks' intercepts")
    add("--standardize", action=BooleanOptionalAction, default=True, help="(default: on)")
    add("--one-standard-error", action="store_true", help="tune to the simplest near-best model")
    group = command.add_argument_group("held-out scores")
    add = group.add_mutually_exclusive_group().add_argument
    add("--group", metavar="COLUMN", help="hold out its groups whole; it may be the task column")
    add("--time", metavar="COLUMN", help="numbers or dates; predict later rows from earlier ones")
    add = group.add_argument
    add("--compare", action=BooleanOptionalAction, default=True, help="with the baselines")
    add(
        "--clusters",
        action=BooleanOptionalAction,
        help="check the tasks' clusters by resampling (default: with --compare, on small tables)",
    )
    add(
        "--metric", choices=METRICS, metavar="NAME", help="%(choices)s (default: auc, rmse or loss)"
    )
    add("--folds", type=int, metavar="K", help="default: 5, of which a large table uses fewer")
    add("--seed", type=int, default=0, metavar="N", help="of the folds (default: 0)")
    add("--jobs", type=int, metavar="N", help="processes; -1 for one a core (default: 1)")
    add = command.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", help="the model (default: TABLE's name with .mtlcvx)")
    add("--save-weights", metavar="FILE", help="the weights as CSV, in the table's units")
    add("--save-summary", metavar="FILE", help="the mean effects as CSV")
    add("--pictures", metavar="FOLDER", help="draw the effects, and the tasks' relations and gains")
    _format(command)


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file saved by mtlcvx fit or mtlcvx.save")
    add("table", metavar="TABLE", help=TABLE)
    add("--features", metavar="NAME", help="in a .mat file, the cell array (default: X)")
    add("-o", "--output", metavar="FILE", help="a CSV file (default: standard output)")
    add("--keep", **COLUMNS, help="columns to copy to the output, such as an id")
    add("--interval", type=float, metavar="LEVEL", help="add intervals of a level such as 0.95")
    _format(command)


def _check(command: ArgumentParser) -> None:
    command.epilog = "Exit status: 0 optimal, 1 suboptimal or infeasible, 2 error, 3 undecided."
    _data(command)
    command.add_argument(
        "--weights",
        required=True,
        metavar="FILE",
        help="text with a row per feature and a column per task, or a .mat file with W",
    )
    add = _model(
        command, "mtrl", "required", "hinge in mtrl and asap with two classes, else squared"
    )
    add("--intercept", action="store_true", help="the problem has intercepts that FILE lacks")
    add("--losses", choices=("mean", "sum"), help="within a task (default: sum in asap, else mean)")
    add("--time-limit", type=float, metavar="SECONDS", help="report the bounds proved by then")
    _format(command)


def _battery(command: ArgumentParser) -> None:
    command.epilog = (
        "The model's parameters, such as --alpha X, default to values that suit the data."
    )
    add = command.add_argument
    add("folder", metavar="FOLDER", help="a new folder, or an earlier battery")
    add("--model", default="mtrl", metavar="NAME", help="as `mtlcvx models` lists (default: mtrl)")
    add("--loss", action="extend", nargs="+", metavar="NAME", help="or all (default: the model's)")
    add("--seed", type=int, default=0, metavar="N", help="of the data (default: 0)")
    add = command.add_mutually_exclusive_group().add_argument
    add("--intercept", action="store_true", help="a free intercept for each task")
    add(
        "--shrunk-intercept",
        action="store_const",
        const="shrunk",
        dest="intercept",
        help="or shrunk ones",
    )


def _judge(command: ArgumentParser) -> None:
    command.epilog = "Exit status: 0 every case passed, 1 some did not, 2 error."
    add = command.add_argument
    add("folder", metavar="FOLDER", help="written by mtlcvx battery")
    add("--tol", type=float, default=1e-5, metavar="X", help="the relative excess (default: 1e-5)")
    _format(command)


def _data(command: ArgumentParser) -> None:
    add = command.add_argument
    add("table", metavar="TABLE", help=TABLE)
    add("--task", metavar="COLUMN", help="the column that says which task a row belongs to")
    add("--target", **COLUMNS, help="numbers or classes; without --task, one column per task")
    add("--exposure", metavar="COLUMN", help="for counts: the time or size behind each")
    add("--positive", metavar="LABEL", help="the class that is +1 (default: the larger label)")
    add(
        "--all-tasks",
        action="extend",
        nargs="+",
        metavar="LABEL",
        help="every task in order, with or without rows (default: natural order)",
    )
    add = command.add_mutually_exclusive_group().add_argument
    add("--features", **COLUMNS, help="default: all the other columns")
    add("--ignore", **COLUMNS, help="columns that are not features")


def _model(command: ArgumentParser, usual_model: str, parameters_are: str, usual_loss: str) -> Any:
    add = command.add_argument_group("model").add_argument
    add("--model", metavar="NAME", help=f"one that `mtlcvx models` lists (default: {usual_model})")
    add(
        "--loss",
        metavar="NAME",
        help=f"such as poisson or quantile:0.9; `mtlcvx models` lists all (default: {usual_loss})",
    )
    add("--class-weight", choices=("balanced", "balanced_per_task"))
    add("--tol", type=float, default=1e-6, metavar="X", help="the relative gap (default: 1e-6)")
    command.add_argument_group(
        f"parameters ({parameters_are})",
        "mtrl has --lambda1 X and --lambda2 X, asap has --C X and --kappa X, and most others have "
        "--alpha X. `mtlcvx models` lists them all.",
    )
    return add


def _format(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading files").add_argument
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--separator", metavar="CHAR", help="a character or 'tab' (default: worked out)")
    add("--decimal", choices=("point", "comma"), help="for columns that leave it in doubt")
    add(
        "--as-typed",
        action="store_true",
        help="accept total rows, labels like 'a' and 'A', and a class of one row",
    )
