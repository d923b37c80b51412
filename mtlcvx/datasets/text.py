"""The text features of the ASAP-MT paper: unigrams and bigrams, with negation marked."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy import sparse

from mtlcvx.arrays import Matrix

TOKEN = re.compile(r"\w+?(?=n't\b)|n't\b|\w+|[.,;:!?]")
NEGATIONS = frozenset({"not", "no", "never", "cannot", "n't"})
PUNCTUATION = frozenset(".,;:!?")


def tokens(text: str) -> list[str]:
    """Lower-case words and punctuation. Words from a negation to the next stop start with neg_."""
    marked, negated = [], False
    for token in TOKEN.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")):
        if token in PUNCTUATION:
            negated = False
        marked.append("neg_" + token if negated else token)
        if token in NEGATIONS:
            negated = True
    return marked


def terms(text: str) -> list[str]:
    words = tokens(text)
    return words + list(map(" ".join, pairwise(words)))


class TextFeatures:
    """Counts of the terms seen ``min_count`` times in ``training``, scaled by their largest there.

    Attributes
    ----------
    names : the term of each column
    training : the features of the training texts
    """

    def __init__(self, training: Iterable[str], min_count: int) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self._counter = CountVectorizer(analyzer=terms)
        counts = sparse.csr_array(self._counter.fit_transform(training))
        self._kept = np.flatnonzero(counts.sum(axis=0) >= min_count)
        if len(self._kept) == 0:
            raise ValueError(f"No term occurs min_count = {min_count} times in the training rows.")
        self._largest = counts.max(axis=0).toarray().ravel()[self._kept]
        self.names: list[str] = self._counter.get_feature_names_out()[self._kept].tolist()
        self.training = self._scaled(counts)

    def __call__(self, texts: Iterable[str]) -> Matrix:
        return self._scaled(self._counter.transform(texts))

    def _scaled(self, counts: Matrix) -> Matrix:
        X = sparse.csr_array(counts[:, self._kept], dtype=float)
        X.data = np.minimum(X.data / self._largest[X.indices], 1.0)
        return X
