"""Names of columns, tasks and classes: kept as typed, and matched as a person would."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mtlcvx.data.task_order import NUMBER
from mtlcvx.estimators.columns import ISO_DATE

INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\u2060\ufeff"))


def tidy(text: str) -> str:
    """The text without what cannot be seen: stray spaces, and the way an accent is encoded."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text).translate(INVISIBLE)
    return " ".join(text.split())


def key(text: str) -> str:
    """A name less its letter case, letter width, full stop and a spreadsheet's leading "'"."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold().removeprefix("'").removesuffix(".")


class Names:
    """Finds a name in a list: as it is spelled or else in any letter case or time zone."""

    def __init__(self, names: Iterable[Any]) -> None:
        self.exact: dict[str, list[int]] = {}
        self.loose: dict[str | datetime, list[int]] = {}
        for position, name in enumerate(map(str, names)):
            self.exact.setdefault(tidy(name), []).append(position)
            self.loose.setdefault(_loosely(name), []).append(position)

    def find(self, name: str) -> list[int]:
        return self.exact.get(tidy(name)) or self.loose.get(_loosely(name), [])


def _loosely(name: str) -> str | datetime:
    """A time with no zone is in UTC."""
    with suppress(ValueError):
        if ISO_DATE.fullmatch(tidy(name)):
            moment = datetime.fromisoformat(tidy(name))
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return key(name)


def is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text))


def as_values(labels: Sequence[str]) -> list[Any]:
    """Integers if they print just as the labels were typed, so that Python's own match them."""
    plain = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in labels)
    return [int(label) if plain else label for label in labels]
