"""Which function states each class of loss or penalty in CVXPY."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, singledispatch, update_wrapper
from inspect import isfunction
from typing import Any, Generic, ParamSpec, TypeVar

from mtlcvx.penalties import Penalty

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A subclass that overrides one of these is another function than its parent.
DEFINING = ("value", "value_bound", "norm", "spectrum", "directions", "kernel_cost", "kernel_prox")


class Registry(Generic[Arguments, Result]):
    """A function with a table of forms by class, which it may share with ``beside``."""

    def __init__(self, call: Callable[Arguments, Result], beside: Registry | None = None) -> None:
        update_wrapper(self, call)
        self._call, self._name = call, call.__name__
        self._table: Any = beside._table if beside else singledispatch(lambda _: None)
        self.forms: set[Callable[..., Any]] = set()  # Those that were registered through this.

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return self._call(*arguments, **keywords)

    def register(self, kind: Any, form: Callable[..., Any] | None = None) -> Any:
        """As in `functools.singledispatch`: give the class, or annotate the first argument."""
        if form is None and not isfunction(kind):
            return partial(self.register, kind)
        form = self._table.register(kind, form)
        self.forms.add(form)
        return form

    def of(self, item: Any) -> Callable[..., Any]:
        """The form of the item's class, or of the nearest parent that is the same function."""
        table, lineage = self._table.registry, type(item).__mro__
        owner = next(kind for kind in lineage if kind in table)
        name, remedy = type(item).__name__, f"register one with mtlcvx_reference.{self._name}"
        if owner is object:
            raise TypeError(f"{name} has no CVXPY form: {remedy}.")
        for method in DEFINING:
            overridden = any(method in vars(kind) for kind in lineage[: lineage.index(owner)])
            if overridden and _defines(owner, method):
                raise TypeError(
                    f"{name} overrides {method}, so the CVXPY form of {owner.__name__} may not be "
                    f"its own: {remedy}."
                )
        return table[owner]

    def __reduce__(self) -> str:
        return self._name  # Pickled by name, like a function.


def _defines(kind: type, method: str) -> bool:
    """Whether the class has the method, and does not leave it for its subclasses to write."""
    found = getattr(kind, method, None)
    abstract = found is None or getattr(found, "__isabstractmethod__", False)
    # The parent's value may come from a bound, as a learned kernel's does.
    bounded = getattr(kind, "value_bound", Penalty.value_bound) is not Penalty.value_bound
    return not abstract and (bounded or found is not getattr(Penalty, method, None))
