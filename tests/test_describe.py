"""`Problem.describe` is right: its formulas are evaluated here as they are printed."""

import re

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import xlogy

from cases import CONTRASTS, FACTORS, KERNEL, MODELS, RING, make_data
from mtlcvx import CvxpyLoss, CvxpyPenalty, Problem, TaskData, formulations, solve, testing
from mtlcvx import penalties as P
from mtlcvx.notation import as_latex, tidied

TO_PYTHON = [
    (r"(\w+(?: \w+)*)'", lambda found: found[1].replace(" ", " @ ") + ".T"),
    (r"W K\^\+ W", "W @ pinv(K) @ W"),
    (r"K\^\+", "@ pinv(K) @"),
    (r"L\^\+", "@ pinv(L) @"),
    ("W B", "W @ B"),
    (r"mean_s W\[:,s\]", "W.mean(axis=1)"),
    (r"\|\|(.*?)\|\|_(.)", r"norm(\1,'\2')"),
    (r"\|(.*?)\|", r"abs(\1)"),
    (r"(y_i|\(y_i - a_i\)|y_i a_i|\(1 - y_i a_i\)) log\(", r"xlogy(\1,"),
    (r"sum_\{j,t\}", "sum_j sum_t"),
    (r"sum_\{s < t\}", "sum_t sum_s (s < t)"),
    (r"\^", "**"),
    (r"([cyfag])_([ij])", r"\1[\2]"),
    (r"(?<=[\w)\]])(?<!sum_.)(?<!max_.) (?=[\w(])", " * "),
]


def evaluate(formula, sizes, **values):
    """A sum runs to the end of the formula."""
    for pattern, replacement in TO_PYTHON:
        formula = re.sub(pattern, replacement, formula)
    while found := re.search(r"(.*)(sum|max)_(.) (.*)", formula):
        before, how, index, rest = found.groups()
        formula = f"{before}{how}({rest} for {index} in range({sizes[index]}))"
    orders = {"F": None, "*": "nuc", "1": 1, "2": 2}
    known = {"tr": np.trace, "pinv": np.linalg.pinv, "log": np.log, "exp": np.exp, "xlogy": xlogy}
    return eval(formula, known | values | {"norm": lambda x, p: np.linalg.norm(x, orders[p])})


@pytest.mark.parametrize("loss", [each for each in testing.LOSSES if each.name != "square_root"])
def test_a_loss_and_its_dual_have_the_printed_values(loss):
    problem = formulations.independent(make_data(loss=loss), 0.3, loss)
    best, (y, c) = solve(problem, tol=1e-9), (problem.targets, problem.weights)
    primal, dual = re.findall(r"m..imise +(.*)", problem.describe())
    values = {"y": y, "c": c, "f": best.predict(problem.data), "a": best.theta / c}
    U = np.array([(best.theta * (problem.data.task_index == t)) @ problem.data.X for t in range(4)])
    found = evaluate(primal, {"i": len(y)}, **values) + 0.3 / 2 * np.sum(best.W**2)
    assert found == pytest.approx(best.objective, rel=1e-9)
    found = evaluate(dual, {"i": len(y)}, **values) - np.sum(U**2) / 0.6
    assert found == pytest.approx(best.objective, rel=1e-7)
    limits = re.findall(r"subject to +(.*)", problem.describe())
    for limit in limits:
        assert all(
            evaluate(limit, {}, i=i, **values | {"a": values["a"] * (1 - 1e-9)})
            for i in range(len(y))
        )


CLOSED_FORMS = [
    (P.Ridge(0.3), {}),
    (P.Ridge(0.3, factors=FACTORS[1:4]), {"g": FACTORS[1:4]}),
    (P.L1(0.3, factors=FACTORS[1:4]), {"g": FACTORS[1:4]}),
    (P.L21(0.3), {}),
    (P.TaskL21(0.3), {}),
    (P.L1Inf(0.3), {}),
    (P.TraceNorm(0.3), {}),
    (P.MeanRegularized(0.3), {}),
    (P.TaskGraph(0.3, RING), {"A": RING, "L": np.diag(RING.sum(axis=1)) - RING}),
    (P.NetworkLasso(0.3, RING), {"A": RING}),
    (P.TaskKernel(0.3, KERNEL), {"K": KERNEL}),
    (P.TaskContrasts(0.3, CONTRASTS), {"B": CONTRASTS}),
]


@pytest.mark.parametrize("penalty, constants", CLOSED_FORMS, ids=lambda each: type(each).__name__)
def test_a_penalty_has_the_printed_value(penalty, constants):
    W = np.random.default_rng(0).normal(size=(3, 4))
    written = tidied(penalty.notation(3, 4).value)
    found = evaluate(written, {"j": 3, "s": 4, "t": 4}, W=W, **constants)
    assert found == pytest.approx(penalty.value(W), rel=1e-10)


def test_the_halves_means_and_traces_are_shown():
    data = TaskData([[1.0], [2.0], [4.0]], ["no", "yes", "no"], ["a", "a", "b"])
    problem = formulations.mtrl(data, 0.02, 0.1, fit_intercept="shrunk", intercept_strength=3)
    assert problem.describe().partition("\n\nSymbols")[0].splitlines() == [
        "Problem",
        "  minimise    sum_i c_i max(0, 1 - y_i f_i)",
        "              + 0.02/2 ||W||_F^2",
        "              + 0.1/2 tr(W Omega^+ W')",
        "              + 3/2 sum_t (l_t - mean(l))^2",
        "  subject to  Omega psd, tr(Omega) = 2",
        "              l_t = b_t + m_t' W[:,t]",
        "  where       f_i = x_i' W[:,t(i)] + b_{t(i)}",
        "",
        "Dual",
        "  maximise    sum_i c_i y_i a_i",
        "              - ||Z1||_F^2/0.04",
        "              - 2 ||Z2||_2^2/0.2",
        "              - 1/6 sum_t (sum_{i in t} c_i a_i)^2",
        "  subject to  0 <= y_i a_i <= 1",
        "              U = Z1 + Z2",
        "              sum_i c_i a_i = 0",
        "  where       U[:,t] = sum_{i in t} c_i a_i (x_i - m_t)",
        "              theta_i = c_i a_i",
    ]
    assert "weight: 1/n_t\n" in problem.describe()
    assert "-1 for the class 'no' and +1 for 'yes'" in problem.describe()
    assert "weight: 100\n" in formulations.asap(data, 100, 0.1).describe()
    assert "weight: 1\n" in formulations.asap(data, 1, 0.1).describe()


@pytest.mark.parametrize("model", [*MODELS.values(), *testing.MODELS.values()])
def test_every_model_is_written_out(model):
    text = model(make_data(loss="squared"), loss="squared").describe()
    assert "R1" not in text  # The symbol of a term without a formula.
    for display in text._repr_markdown_().split("$$")[1::2]:
        assert display.count("{") == display.count("}") and "'" not in display


def test_terms_of_ones_own_are_introduced():
    class Doubled(P.L21):
        """Twice the usual."""

        def value(self, W):
            return 2 * super().value(W)

    data, loss = make_data(loss="squared"), CvxpyLoss(lambda y, f: 7 * cp.abs(y - f))
    text = Problem(data, loss, Doubled(0.1) + CvxpyPenalty(lambda W: 5 * cp.norm1(W))).describe()
    assert "Twice the usual." in text and "||W[j,:]||" not in text
    assert "7.0" in text and "norm1(W)" in text


def test_labels_stay_text_in_a_notebook():
    data = TaskData([[1.0], [2.0]], [1.0, 2.0], ["```\n<b>$x$", "b"])
    before, inside, after = (
        formulations.l21(data, 1, "squared").describe()._repr_markdown_().split("````")
    )
    assert "<b>" in inside and "<b>" not in before + after


def test_latex():
    found = as_latex("1e-05 sum_j ||W[j,:]||_2 <= tr(W Omega^+ W') + 0.1/2 w")
    assert found == (
        r"1\times 10^{-5}\, \sum_j \|W_{j,:}\|_2 \le \operatorname{tr}(W \Omega^+ W^\top )"
        r" + \frac{0.1}{2}\, w"
    )
