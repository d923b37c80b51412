"""A penalty applied to W', so that what it does among tasks is done among features."""

from dataclasses import replace

from mtlcvx.arrays import Array
from mtlcvx.notation import Notation, penalty_notation
from mtlcvx.penalties.base import Penalty, Term, Witness
from mtlcvx.penalties.kernel_form import KernelForm


class Transposed(Penalty):
    """R(W) = Q(W'), for a simple penalty Q that leaves no weight free."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    @property
    def on_transpose(self) -> Penalty:
        return self._penalty

    @property
    def exact(self) -> bool:
        return self._penalty.exact

    def check(self, n_features: int, n_tasks: int) -> None:
        self._penalty.check(n_tasks, n_features)

    def value(self, W: Array) -> float:
        return self._penalty.value(W.T)

    def prox(self, V: Array, step: float) -> Array:
        return self._penalty.prox(V.T, step).T

    def kernel_form(self) -> KernelForm | None:
        learned = self._penalty.learned_kernel
        return KernelForm(features=learned) if learned else None

    def adopt(self, witness: Witness) -> Witness:
        return self._penalty.adopt(witness)

    def named_variables(self, W: Array, witness: Witness) -> list[tuple[str, Array]]:
        return self._penalty.named_variables(W.T, flipped(witness))

    def value_bound(self, W: Array, witness: Witness) -> tuple[float, float]:
        return self._penalty.value_bound(W.T, flipped(witness))

    def share_beside_ridge(self, U: Array, ridge: float, witness: Witness) -> Array:
        return self._penalty.share_beside_ridge(U.T, ridge, flipped(witness)).T

    def dual_scale(self, U: Array) -> float:
        return self._penalty.dual_scale(U.T)

    def conjugate_bound(self, U: Array, witness: Witness) -> float:
        return self._penalty.conjugate_bound(U.T, flipped(witness))

    def dual_terms(self, U: Array, witness: Witness) -> list[Term]:
        terms = self._penalty.dual_terms(U.T, flipped(witness))
        return [Term(Transposed(term), share.T, flipped(own)) for term, share, own in terms]

    def notation(self, n_features: int, n_tasks: int) -> Notation:
        return penalty_notation(self._penalty, n_tasks, n_features).renamed(W="(W')", U="(U')")


def flipped(witness: Witness) -> Witness:
    """The witness with its W and U transposed."""
    W, U = (None if matrix is None else matrix.T for matrix in (witness.W, witness.U))
    return replace(witness, W=W, U=U)
