"""From the options to a model's parameters and loss, and ``mtlcvx models``, which lists them."""

from argparse import Namespace
from dataclasses import fields

from mtlcvx.cli.arguments import option
from mtlcvx.cli.printing import columns, quoted
from mtlcvx.formulations import FORMULATIONS
from mtlcvx.losses import Loss
from mtlcvx.losses.builtin import KINDS, Poisson

# The formulations that need nothing but numbers, and all their parameters.
MODELS = {name: m for name, m in FORMULATIONS.items() if set(m.required) <= set(m.numbers)}
PARAMETERS = list(dict.fromkeys(name for model in MODELS.values() for name in model.numbers))
# Each kind of loss by the way it is written, such as "huber:DELTA".
LOSSES = {
    ":".join([kind.name, *(field.name.upper() for field in fields(kind))]): kind
    for kind in KINDS.values()
}


def run(arguments: Namespace) -> int:
    rows = [("--model", "parameters", "optional terms")]
    for name, model in MODELS.items():
        optional = [each for each in model.numbers if each not in model.required]
        rows.append((name, " ".join(map(option, model.required)), " ".join(map(option, optional))))
    print(f"{columns(rows, '<<<')}\n\n  --loss\n  {', '.join(LOSSES)}")
    return 0


def given_parameters(arguments: Namespace) -> tuple[dict[str, float], list[str]]:
    """The parameters that the user gave, and the names of those that the model still needs."""
    if arguments.model not in MODELS:
        raise ValueError(
            f"--model must be one of {', '.join(MODELS)}; got {quoted(arguments.model)}."
        )
    model = MODELS[arguments.model]
    own = model.numbers
    given = {name: value for name in PARAMETERS if (value := getattr(arguments, name)) is not None}
    for name in given:
        if name not in own:
            raise ValueError(
                f"--model {arguments.model} has no {option(name)}. "
                f"It takes {', '.join(map(option, own))}."
            )
    return given, [name for name in model.required if name not in given]


def given_loss(arguments: Namespace) -> Loss | None:
    if arguments.exposure and arguments.loss not in (None, "poisson"):
        raise ValueError(f"--exposure is for counts, not for --loss {quoted(arguments.loss)}.")
    if arguments.loss is None:
        return Poisson() if arguments.exposure else None
    return read_loss(arguments.loss)


def read_loss(text: str) -> Loss:
    name, *numbers = text.split(":")
    form = next((form for form in LOSSES if form.split(":")[0] == name), None)
    if form is None:
        raise ValueError(f"--loss must be one of {', '.join(LOSSES)}; got {quoted(text)}.")
    try:
        return LOSSES[form](*map(float, numbers))
    except (TypeError, ValueError) as error:
        reason = str(error) if isinstance(error, ValueError) else ""
        raise ValueError(
            f"--loss {quoted(text)} must be written as {form}. {reason}".strip()
        ) from None


def class_weight(arguments: Namespace, classes: list[str] | None) -> dict[str, str]:
    if arguments.class_weight and classes is None:
        raise ValueError("--class-weight needs a target of classes, and a loss for classes.")
    return {"class_weight": arguments.class_weight} if arguments.class_weight else {}
