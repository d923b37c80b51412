"""One way to read an answer, with the theories that start from it and the words for them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from mtlcvx.arrays import Array
from mtlcvx.checking.mistakes import Mistake, Theory
from mtlcvx.checking.report import Slip
from mtlcvx.checking.rivals import Rivals
from mtlcvx.checking.suspects import suspects
from mtlcvx.checking.trial import Trial


@dataclass
class Reading:
    """The answer as given, or else rearranged or set before another problem, as ``slip`` says."""

    slip: Slip | None
    trial: Trial
    tested: list[Theory] = field(default_factory=lambda: [()])
    # Each theory that was solved in the answer's units, with its optimal W.
    optima: list[tuple[Theory, Array]] = field(default_factory=list)

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self.trial)

    @cached_property
    def mistakes(self) -> list[Mistake]:
        return suspects(self.trial.judge.problem, self.trial.furthest_task())

    @cached_property
    def singles(self) -> list[Theory]:
        """Theories are removed from this list and from `pairs` as they are tested or refuted."""
        return [(mistake,) for mistake in self.mistakes]

    @cached_property
    def pairs(self) -> list[Theory]:
        return self.pairs_of(self.mistakes)

    def pairs_of(self, mistakes: list[Mistake]) -> list[Theory]:
        def aspect(mistake: Mistake) -> str:
            """Each new version of the rows costs a pass over them, so few are combined."""
            costly = mistake.scaling and self.rivals.restates_rows(mistake)
            return "rows" if costly else mistake.aspect

        aspects = {m: aspect(m) for m in mistakes}
        return [(a, b) for a, b in combinations(aspects, 2) if aspects[a] != aspects[b]]

    def is_new(self, theory: Theory) -> bool:
        """Whether each of its mistakes changes the problem, and no theory tested is like it."""
        idle = any(self.rivals.alike((mistake,), ()) for mistake in theory)
        return not (idle or any(self.rivals.alike(theory, other) for other in self.tested))

    def slips(self, theory: Theory, excess: float) -> list[Slip]:
        proof = f"is within {excess:.1e} of the optimum"
        if self.slip and not theory:
            return [self.slip._replace(message=f"{self.slip.message} {proof}.")]
        problem = self.trial.judge.problem
        changes = [text for m in theory if m.scaling for text in m.scaling.changes(problem)]
        proof += f" with {' and '.join(changes)}" if changes else " of that problem"
        named = [Slip(mistake.kind, mistake.cause) for mistake in theory]
        if self.slip:
            named.insert(0, self.slip._replace(message=self.slip.message.rpartition(": ")[0]))
        both = "allowing for both mistakes, " * (len(named) > 1)
        *others, last = named
        return [
            *(slip._replace(message=f"{slip.message}.") for slip in others),
            last._replace(message=f"{last.message}: {both}W {proof}."),
        ]
