"""The search for R(W) where the tasks share a mean, in as many rows as there are tasks.

The mean is kept as a `Witness.mixture` of the columns, which holds for any W with the same W'W.
"""

from dataclasses import replace

import numpy as np

from mtlcvx.arrays import Array
from mtlcvx.checking.value_search import Candidates, part_candidates
from mtlcvx.penalties import KernelForm, Penalty, Witness


def best_mean(form: KernelForm, K: Array, own: Witness | None = None) -> Witness:
    """A witness with the best mean for the kernel K, which is ``mean * W (K + mean 11')^-1 1``."""
    identity = np.eye(len(K))
    # Rounding leaves a little of W outside the range of a singular K.
    K = K + 1e-12 * np.trace(K) / len(K) * identity
    whole = np.linalg.solve(identity + form.ridge * K, K) + form.mean
    mixture = np.linalg.lstsq(whole, np.full(len(K), form.mean), rcond=1e-15)[0]
    return form.witness(own or Witness(), Witness(mixture=mixture))


def portable(term: Penalty, form: KernelForm, W: Array, witness: Witness) -> Witness:
    """The witness for W, without anything that has one row per feature."""
    own, side = form.own_witness(witness), 1 - form.path[0].position
    mixture = witness.term(side).mixture
    if mixture is None:
        mixture = np.linalg.lstsq(W, term.parts(W, witness)[side][:, 0], rcond=1e-12)[0]
    return form.witness(replace(own, W=None, U=None), Witness(mixture=mixture))


def mean_candidates(term: Penalty, form: KernelForm, root: Array, hint: Witness) -> Candidates:
    """Those of `part_candidates`, each with the mean that suits its kernel."""
    for found, U in part_candidates(term, root, hint):
        witness = portable(term, form, root, found)
        own = form.own_witness(witness)
        if form.entries and own.kernel is not None:
            deviations = term.parts(root, best_mean(form, own.kernel))[form.path[0].position]
            centre = form.entries.feasible_kernel(np.eye(root.shape[1]))
            K = form.entries.cushioned(deviations, own.kernel, centre)
            witness = best_mean(form, K, replace(own, kernel=K))
        yield witness, U
