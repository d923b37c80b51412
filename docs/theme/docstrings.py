"""A Griffe extension that prepares the docstrings and signatures for the API page."""

import inspect
import re
from typing import Any

import griffe

TO_MARKDOWN: dict[str, Any] = {
    # Outside code and formulas, <U, W> is not a tag and R*(U) does not start italics.
    r"(`+)[^`]+\1|\$[^$]+\$|^>>> .*(?:\n.+)*|([<*])": lambda m: f"&#{ord(m[2])};" if m[2] else m[0],
    r"^(\w+)\n-{3,}\n": r"**\1**\n\n",
    # Our entries read "name : description", which a NumPy parser would take for a type.
    r"^(\w+(?:, \w+)*) : ": r"- `\1`: ",
    r"^(>>> .*(?:\n.+)*)": r"```pycon\n\1\n```",
}


def parameters_of(thing: Any) -> list[griffe.Parameter]:
    return [
        griffe.Parameter(
            given.name,
            kind=griffe.ParameterKind(given.kind.description),
            default=None if given.default is given.empty else repr(given.default),
        )
        for given in inspect.signature(thing).parameters.values()
    ]


class Docstrings(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            for pattern, markdown in TO_MARKDOWN.items():
                obj.docstring.value = re.sub(pattern, markdown, obj.docstring.value, flags=re.M)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """The estimators' ``__init__`` is generated, so it is not in the source."""
        if any(str(decorator.value) == "parameters" for decorator in cls.decorators):
            found = parameters_of(griffe.dynamic_import(cls.path).__init__)
            cls.set_member(
                "__init__", griffe.Function("__init__", parameters=griffe.Parameters(*found))
            )

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        """Nor are the formulations that a factory makes."""
        if attr.parent.path == "mtlcvx.formulations":
            made = griffe.dynamic_import(attr.path)
            if inspect.isfunction(made):
                function = griffe.Function(
                    attr.name,
                    parameters=griffe.Parameters(*parameters_of(made)),
                    docstring=griffe.Docstring(made.__doc__),
                    lineno=attr.lineno,
                )
                attr.parent.set_member(attr.name, function)
