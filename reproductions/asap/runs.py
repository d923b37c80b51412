"""Which set-ups are run, on which grids and with how many seeds."""

from dataclasses import replace

from reproductions.asap.comparison import Grids, comparison
from reproductions.asap.structure import TOYS, Illustration, illustration
from reproductions.command import Run
from reproductions.selection import Trial

DOMAINS = ("AlarmClock", "Baby", "Bag", "CableModem", "Dumbbell", "Flashlight")  # The first six.
SUBSETS = {"pair": "24", "medium": "72", "large": "144"}

FULL = Grids()
MANY_TASKS = replace(FULL, C=(0.01, 0.1), logistic_C=(1.0, 10.0), kappa=(0.1, 0.01, 0.0))
QUICK = Grids((0.1,), (1.0,), kappa=(0.1,), K=(2,), mu=(0.03,), lam=(0.1,), rounds=(2,))

TOY_METHODS = {
    "MT-SVM": {"loss": "hinge"},
    "MT-LR": {"loss": "logistic"},
    "Single shot": {"loss": "hinge", "solver": "single_shot"},
}


def toys(run: Run) -> dict[tuple[str, str], list[Illustration]]:
    """Many points score alike here, so kappa rises: a tie goes to the one that shares most."""
    grids, n_seeds = (QUICK, 2) if run.quick else (FULL, 20)
    search = {"Cs": grids.C, "fractions": grids.kappa[::-1]}
    return {
        (toy, method): run.repeat(illustration, n_seeds, setup=toy, **search, **options)
        for toy in TOYS
        for method, options in TOY_METHODS.items()
    }


def three_thresholds(run: Run) -> list[Illustration]:
    Cs, n_seeds = ((0.01,), 2) if run.quick else (FULL.C, 5)
    return run.repeat(illustration, n_seeds, setup="30", loss="hinge", Cs=Cs, fractions=FULL.kappa)


def two_thresholds(run: Run) -> list[Illustration]:
    """The 192 tasks are the dearest, so they have a short grid. A quick run takes 12 instead."""
    setup, n_seeds = ("12-two-thresholds", 2) if run.quick else ("192", 5)
    search = {"Cs": (0.01, 0.1), "fractions": (0.005, 0.0), "tol": 1e-3}
    return run.repeat(illustration, n_seeds, setup=setup, loss="hinge", **search)


def single_domains(run: Run, setup: str) -> dict[str, list[Trial]]:
    domains, grids, n_seeds = (DOMAINS[:1], QUICK, 2) if run.quick else (DOMAINS, FULL, 5)
    return {
        domain: run.repeat(comparison, n_seeds, setup=setup, grids=grids, domain=domain)
        for domain in domains
    }


def several_domains(run: Run) -> dict[str, list[Trial]]:
    if run.quick:
        return {"pair": run.repeat(comparison, 2, setup="24", grids=QUICK)}
    return {
        name: run.repeat(comparison, 5, setup=setup, grids=FULL if name == "pair" else MANY_TASKS)
        for name, setup in SUBSETS.items()
    }
