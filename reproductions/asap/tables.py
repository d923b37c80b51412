"""Tables 1-6, and the measurements behind the page's verdicts."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np

from benchmarks.review_tasks import SETUPS
from mtlcvx import task_matrices
from reproductions.asap import published
from reproductions.asap.structure import Illustration, Structure
from reproductions.pages import describe, lead, scores, spread, table
from reproductions.selection import Parameters, Trial

Results = dict[str, list[Trial]]  # By row of the table, then by seed.
Published = Mapping[str, Sequence[float]]
METHODS = (*published.METHODS, "Single shot", "Majority")


def toys(results: dict[tuple[str, str], list[Illustration]], fixed: Parameters) -> str:
    def found(fits: list[Structure]) -> str:
        exact = sum(np.array_equal(task_matrices.cluster_tasks(f.E), f.clusters) for f in fits)
        return f"{exact} of {len(fits)}"

    rows = []
    for (toy, method), seeds in results.items():
        fits = [each.chosen for each in seeds]
        within = spread([(fit.block(0, 0) + fit.block(1, 1)) / 2 for fit in fits], 2)
        between = spread([fit.block(0, 1) for fit in fits], 2)
        accuracy = spread([100 * each.outcome.score for each in seeds], 1)
        rows.append([toy, method, accuracy, within, between, found(fits)])
        rows[-1].append(found([each.at(fixed) for each in seeds]))
    header = ["Toy", "Method", "Accuracy", "E within", "E between", "Clusters found"]
    return table([*header, f"Found at {describe(fixed)}"], rows)


def structures(seeds: Sequence[Illustration], thresholds: Sequence[int]) -> str:
    """The blocks of E at each point of the grid, with the paper's where it gives them."""
    pairs = list(combinations_with_replacement(range(len(thresholds)), 2))
    rows = []
    for point in (structure.parameters for structure in seeds[0].structures):
        fits = [each.at(point) for each in seeds]
        rows.append(
            [
                *(f"{value:g}" for value in point.values()),
                spread([100 * fit.validation for fit in fits], 1),
                sum(each.outcome.parameters == point for each in seeds),
                *(spread([fit.block(*pair) for fit in fits], 2) for pair in pairs),
                spread([fit.agreement for fit in fits], 2),
                spread([fit.leading_share for fit in fits], 2),
            ]
        )
    if len(thresholds) == 3:
        blocks = [f"*{published.BLOCKS[p]}*" if p in published.BLOCKS else "" for p in pairs]
        rows.append(["*Paper*", "", "", "", *blocks, "", ""])
    names = [f"≥{thresholds[s]}, ≥{thresholds[t]}" for s, t in pairs]
    header = ["C", "fraction", "Validation", "Chosen", *names, "Rand index", "Two rows"]
    test = spread([100 * each.outcome.score for each in seeds], 1)
    majority = spread([100 * each.majority.score for each in seeds], 1)
    note = f"The chosen fits have a test accuracy of {test}; the majority rate is {majority}."
    return f"{table(header, rows)}\n\n{note}"


def words(fits: Sequence[Structure], paper: dict[str, str]) -> str:
    """Table 1 or 2: the first seed's terms, and how many of the paper's each seed has."""
    rows = []
    for column, ours in fits[0].words.items():
        theirs = paper[column].split(", ") if column in paper else []
        shared = [len(set(theirs) & set(dict(fit.words.get(column, [])))) for fit in fits]
        listed = ", ".join(f"`{term}` {weight:.2f}" for term, weight in ours)
        quoted = ", ".join(f"`{term}`" for term in theirs)
        rows.append([column, listed, quoted or "omitted", spread(shared, 1) if theirs else ""])
    return table(["Vector", "Ours", "The paper's", "In both"], rows)


def single_domains(results: Results, paper: Published) -> str:
    """Table 3 or 4. The domains differ from the paper's, so only the means stand side by side."""
    rows = [[domain, *_cells({domain: trials})] for domain, trials in results.items()]
    rows.append(["**Mean**", *_cells(results)])
    rows += [_published_row(f"Paper: {domain}", figures) for domain, figures in paper.items()]
    rows.append(_published_row("Paper: mean", np.mean(list(paper.values()), axis=0).tolist()))
    return table(["Domain", *METHODS], rows)


def several_domains(results: Results) -> str:
    """Table 5."""
    rows = []
    for name, trials in results.items():
        rows.append([name, *_cells({name: trials})])
        rows.append(_published_row(f"Paper: {name}", published.SEVERAL_DOMAINS[name]))
    return table(["Subset", *METHODS], rows)


def _percent(results: Results, method: str) -> np.ndarray:
    """For each seed, the mean accuracy over the rows of a table."""
    return 100 * np.mean([scores(trials, method) for trials in results.values()], axis=0)


def _cells(results: Results) -> list[str]:
    return [spread(_percent(results, method), 1) for method in METHODS]


def _published_row(name: str, figures: Sequence[float]) -> list[str]:
    return [f"*{name}*", *(f"*{figure:.1f}*" for figure in figures), "", ""]


def leads(setups: Mapping[str, tuple[Results, Published]]) -> str:
    """The paper's comparisons, as differences in accuracy split by split."""
    pairs = [(ours, other) for ours in ("MT-SVM", "MT-LR") for other in published.METHODS[:4]]
    pairs += [("MT-LR", "MT-SVM"), ("ITL", "STL"), ("SHAMO", "ITL"), ("GO-MTL", "SHAMO")]
    pairs += [("MT-SVM", "Single shot"), ("MT-SVM", "Majority"), ("ITL", "Majority")]
    rows = []
    for first, second in pairs:
        rows.append([f"{first} - {second}"])
        for results, paper in setups.values():
            cell = lead(_percent(results, first) - _percent(results, second), 1)
            means = dict(zip(published.METHODS, np.mean(list(paper.values()), 0), strict=True))
            if second in means:
                cell += f" *({means[first] - means[second]:+z.1f})*"
            rows[-1].append(cell)
    return table(["Difference", *setups], rows)


def sizes(setups: dict[str, str]) -> str:
    """Table 6, from the recipes that build the tasks."""
    rows = []
    for name, setup in setups.items():
        _, domains, recipe = SETUPS[setup]
        splits, thresholds = recipe["n_splits"], len(recipe["thresholds"])
        tasks = domains * splits * thresholds
        ours = (
            domains,
            splits,
            thresholds,
            tasks,
            tasks * recipe["n_train"],
            tasks * recipe["n_test"],
        )
        paper = published.SIZES[name]
        cells = [f"{mine:,} *({theirs:,})*" for mine, theirs in zip(ours, paper, strict=True)]
        rows.append([name, *cells, f"{tasks * recipe['n_validation']:,}"])
    header = [
        "Set-up",
        "Domains",
        "Splits",
        "Thresholds",
        "Tasks",
        "Training",
        "Test",
        "Validation",
    ]
    return table(header, rows)
