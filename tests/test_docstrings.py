"""Every public name describes its parameters and its result, and has an example that is true."""

import doctest
import inspect
import pickle

import matplotlib.pyplot as plt
import pytest

import mtlcvx
import mtlcvx_reference
from mtlcvx import Loss, Penalty, Problem, datasets, errors, formulations, losses, penalties
from mtlcvx.documenting import described_by, entries, options_of, sections

MODULES = [
    mtlcvx,
    mtlcvx_reference,
    errors,
    *filter(inspect.ismodule, (getattr(mtlcvx, name) for name in mtlcvx.__all__)),
]
# These have more methods, which only the solvers call.
USERS_METHODS = {
    **dict.fromkeys([losses.DualForm, penalties.KernelForm, penalties.Witness], ()),
    Loss: {"value", "derivative"},
    Penalty: {"value", "prox", "conjugate"},
    Problem: {"describe", "predictions", "task_losses", "with_penalty", "with_weights"},
}
PROTOCOL = {"get_metadata_routing", "set_fit_request", "set_score_request", "set_split_request"}


def methods(cls):
    for base, names in USERS_METHODS.items():
        if issubclass(cls, base):
            return [getattr(base, name) for name in sorted(names)]
    return [
        method
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and name not in PROTOCOL and callable(method)
        if (getattr(method, "__module__", None) or "").startswith("mtlcvx")
    ]


def public():
    listed = [getattr(module, name) for module in MODULES for name in module.__all__]
    named = [item for item in listed if hasattr(item, "__qualname__")]
    named += [method for item in named if inspect.isclass(item) for method in methods(item)]
    return {f"{item.__module__}.{item.__qualname__}": item for item in named}


def examples(item):
    return doctest.DocTestParser().get_examples(sections(item).get("Examples", ""))


def omissions(item):
    """What the docstring of a function or a class lacks."""
    exception = inspect.isclass(item) and issubclass(item, BaseException | str)
    signature = inspect.Signature() if exception else inspect.signature(item)
    taken = {
        name: each
        for name, each in signature.parameters.items()
        if name != "self" and name[0] != "_"
    }
    listed = {name.lstrip("*"): text for name, text in entries(item, "Parameters").items()}
    described = listed | entries(item, "Attributes")
    found = [name for name in taken if "\n    " not in described.get(name, "")]
    found += [f"{name} is no parameter" for name in listed.keys() - taken.keys()]
    found += [
        "**options"
        for each in taken.values()
        if each.kind is each.VAR_KEYWORD and each.name == "options"
    ]
    returns = not inspect.isclass(item) and signature.return_annotation not in (None, "None")
    if returns and not sections(item).keys() & {"Returns", "Yields"}:
        found.append("Returns")
    if not any(example.want for example in examples(item)):
        found.append("an example with a result")
    return found


PUBLIC = public()


def test_every_public_name_is_documented():
    assert {name: found for name, item in PUBLIC.items() if (found := omissions(item))} == {}


def test_omissions_are_found():
    def bare(x, y, **options):
        """A summary.

        Parameters
        ----------
        x : int
        z : int
            It has gone.

        Examples
        --------
        >>> bare(1, 2)
        """

    assert omissions(bare) == [
        *("x", "y", "options", "z is no parameter", "**options"),
        *("Returns", "an example with a result"),
    ]


@pytest.mark.parametrize("name", PUBLIC)
def test_example_prints_what_it_shows(name, tmp_path, monkeypatch, request):
    if name.startswith(datasets.loaders.__name__):
        monkeypatch.setenv("MTLCVX_DATA", str(request.getfixturevalue("data_folder").resolve()))
    monkeypatch.chdir(tmp_path)
    # It starts with no names, so that it also runs where a reader pastes it.
    test = doctest.DocTest(examples(PUBLIC[name]), {"__name__": "example"}, name, None, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(test).failed
    plt.close("all")
    assert not failed


def source(a, *, b=1, c=2):
    """The source.

    Parameters
    ----------
    a : int
        Its a.
    b, c : int
        Its b and c.
    """


def test_options_are_listed_with_the_defaults_that_apply():
    @options_of(source, c=5)
    def taker(a, **options):
        """The taker.

        Returns
        -------
        dict
        """
        return options

    assert str(inspect.signature(taker)) == "(a, *, b=1, c=5)"
    assert (taker(0), taker(0, b=3, c=4)) == ({"c": 5}, {"b": 3, "c": 4})
    assert list(sections(taker)) == ["", "Parameters", "Returns"]
    assert sections(taker)["Parameters"] == sections(source)["Parameters"]
    with pytest.raises(TypeError, match=r"taker\(\) got an unexpected .* 'd'. It takes a, b, c"):
        taker(0, d=1)


def test_own_description_comes_before_a_shared_one():
    @described_by(source)
    def taker(a):
        """The taker.

        Parameters
        ----------
        a : int
            My a.
        """

    assert entries(taker, "Parameters") == {"a": "a : int\n    My a."}


def test_a_formulation_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(formulations.asap)) is formulations.asap
