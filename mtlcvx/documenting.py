"""Parameters that many functions or classes share: described once, and listed by each of them."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import cleandoc, signature
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

ORDER = ("Parameters", "Returns", "Yields", "Raises", "Attributes", "Examples")


def sections(item: Any) -> dict[str, str]:
    """The sections of a NumPy-style docstring by heading. The opening text has the heading ""."""
    opening, *rest = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", cleandoc(item.__doc__ or ""))
    return {"": opening} | dict(zip(rest[::2], rest[1::2], strict=True))


def entries(item: Any, heading: str) -> dict[str, str]:
    """The text of each entry in a section, by name. An entry may describe several names."""
    found = re.findall(r"^\S.*(?:\n+ .*)*", sections(item).get(heading, ""), re.MULTILINE)
    return {name: text for text in found for name in re.split(" :|\n", text)[0].split(", ")}


def described_by(*sources: Any) -> Callable[[Documented], Documented]:
    """Complete a docstring from those of the sources. The first to describe a name is used.

    The docstring gains each parameter of its signature that it leaves out. That of a class also
    gains the attributes of the sources.
    """

    def complete(item: Documented) -> Documented:
        parameters: dict[str, str] = {}
        attributes: dict[str, str] = {}
        for source in (*reversed(sources), item):
            parameters |= entries(source, "Parameters")
            attributes |= entries(source, "Attributes") if isinstance(item, type) else {}
        listed = [parameters[name] for name in signature(item).parameters if name in parameters]
        own = sections(item)
        own["Parameters"] = "\n".join(dict.fromkeys(listed))
        own["Attributes"] = "\n".join(dict.fromkeys(attributes.values()))
        headings = [name for name in dict.fromkeys([*ORDER, *own]) if name and own.get(name)]
        parts = (f"{name}\n{'-' * len(name)}\n{own[name]}" for name in headings)
        item.__doc__ = "\n\n".join([own[""], *parts])
        return item

    return complete


def options_of(source: Callable[..., Any], **defaults: Any) -> Callable[[Documented], Documented]:
    """Spell out a function's ``**options`` as the keyword-only parameters of ``source``.

    They appear in its signature and its docstring, with ``defaults`` in place of their own.
    """

    def spell_out(function: Documented) -> Documented:
        written = signature(function)
        own = [each for each in written.parameters.values() if each.kind is not each.VAR_KEYWORD]
        options = [
            each.replace(default=defaults.get(name, each.default))
            for name, each in signature(source).parameters.items()
            if each.kind is each.KEYWORD_ONLY and name not in written.parameters
        ]
        whole = written.replace(parameters=own + options)

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - whole.parameters.keys():
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}. "
                    f"It takes {', '.join(whole.parameters)}."
                )
            return function(*arguments, **defaults | keywords)

        vars(checked)["__signature__"] = whole
        return described_by(source)(checked)  # type: ignore[return-value]

    return spell_out
