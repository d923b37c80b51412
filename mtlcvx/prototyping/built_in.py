"""A built-in sum of norms, ridge or bound as a conic program, so that it can join a user's."""

from typing import Any

import numpy as np
from scipy import sparse

from mtlcvx.penalties import Witness
from mtlcvx.penalties.group_form import GroupForm
from mtlcvx.prototyping.conic import Answer, Program


class GroupTerm:
    """With M the form's map, the variables are W and a bound t on each group's norm.

    The rows hold ``picks @ M w + bounds @ t + b`` in a cone.
    """

    def __init__(self, form: GroupForm, shape: tuple[int, int]) -> None:
        image, self.shape = form.build(), shape
        by_columns = np.arange(shape[0] * shape[1]).reshape(shape).ravel("F")
        self.map, self.lay_out = sparse.csr_array(image.map)[:, by_columns], image.lay_out
        (m, n), group = self.map.shape, image.group
        sizes = np.zeros(0, dtype=int) if group is None else np.bincount(group)
        identity, groups = sparse.eye_array(m, format="csr"), sparse.eye_array(len(sizes)).tocsr()
        cone: dict[str, Any] = {"z": 0, "l": 0, "q": [], "s": [], "ep": 0, "p": []}
        if group is None:
            picks = -identity[: m * (form.kind == "limits")]
            bounds = sparse.csr_array((picks.shape[0], 0))
        elif form.kind == "largest":
            picks, bounds = sparse.vstack([identity, -identity]), groups[np.r_[group, group]]
        else:  # Each group's cone is its bound, and then its entries.
            order = np.argsort(np.r_[np.arange(len(sizes)), group], kind="stable")
            both = sparse.eye_array(len(order), format="csr")[order]
            bounds, picks = both[:, : len(sizes)], both[:, len(sizes) :]
            cone["q"] = (sizes + 1).tolist()
        A = -sparse.hstack([picks @ self.map, bounds], format="csc")
        cone["l"], self.picks = 0 if cone["q"] else A.shape[0], picks

        P = sparse.csc_array(
            form.strength * (self.map.T @ self.map) if form.kind == "squares" else (n, n)
        )
        P.resize((A.shape[1],) * 2)
        total = np.r_[np.zeros(n), np.full(len(sizes), form.strength)]
        b = np.zeros(A.shape[0]) if image.limits is None else image.limits
        self.program = Program(P, total, A, b, cone)
        if form.radius is not None:
            free = Program(P, 0 * total, A, b, cone)
            self.program = free.with_rows(total[None], np.array([form.radius]), equal=False)

    def witness(self, answer: Answer) -> Witness:
        z, y, program, n = answer.z, answer.y, self.program, self.map.shape[1]
        W, U = (x[:n].reshape(self.shape, order="F") for x in (z, program.P @ z + y @ program.A))
        dual = -(y[len(y) - self.picks.shape[0] :] @ self.picks)
        return Witness(W, U, Z=self.lay_out(dual) if self.lay_out else None)
