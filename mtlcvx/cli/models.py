"""From the options to a formulation's parameters."""

from argparse import Namespace
from inspect import signature
from typing import Any

from mtlcvx import formulations
from mtlcvx.cli.arguments import PARAMETERS, option


def given_parameters(arguments: Namespace) -> tuple[dict[str, float], list[str]]:
    """The parameters that the user gave, and the names of those that the model still needs."""
    known = signature(getattr(formulations, arguments.model)).parameters
    own = [name for name in PARAMETERS if name in known]
    given = {name: value for name in PARAMETERS if (value := getattr(arguments, name)) is not None}
    for name in given:
        if name not in own:
            raise ValueError(
                f"--model {arguments.model} has no {option(name)}. "
                f"It takes {', '.join(map(option, own))}."
            )
    needed = [name for name in own if known[name].default is known[name].empty]
    return given, [name for name in needed if name not in given]


def usual_loss(model: str) -> Any:
    """The loss of the model's paper."""
    return signature(getattr(formulations, model)).parameters["loss"].default


def class_weight(arguments: Namespace, classes: list[str] | None) -> dict[str, str]:
    if arguments.class_weight and classes is None:
        raise ValueError("--class-weight needs a target of two classes, and a loss for classes.")
    return {"class_weight": arguments.class_weight} if arguments.class_weight else {}
