"""A run's warnings, as notes for its report."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

# A shorter number in a message is more likely a count than an id.
_DIGITS_OF_AN_ID = 4
_PATH = re.compile(
    r"""(?<![\w/])(?:[A-Za-z]:|~|\.\.?)?[/\\][^\s'",]+"""
    r"""|[^\s'",(]+\.(?:nii|mgz|mgh|img|hdr|csv|tsv|txt|json|xlsx?|stats|xml)(?:\.gz)?\b"""
)


class WarningNote(str):
    """A note that was a warning, and so is among the cautions of a report."""

    def __new__(cls, text: str) -> Self:
        note = super().__new__(cls, f"Warning: {text}")
        note.text = text
        return note

    def __getnewargs__(self) -> tuple[str]:
        return (self.text,)

    text: str


@contextmanager
def recorded_warnings(*, show: bool = True) -> Iterator[list[Warning]]:
    """Give a list that at the end holds each distinct warning, even if the caller ignores it."""
    found: list[Warning] = []
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as log:
            yield found
    finally:
        distinct = {str(one.message): one.message for one in log or []}
        found += [one for one in distinct.values() if isinstance(one, Warning)]
        for warning in found if show else []:
            warnings.warn(warning, stacklevel=3)


def warning_notes(found: Iterable[Warning], ids: Iterable[Any], paths: Iterable[Any]) -> list[str]:
    """Warnings as notes that can be shared: without these ids, and without any path."""
    texts = [str(warning) for warning in found]
    if not texts:
        return []
    names = {name for name in map(str, ids) if len(name) >= _DIGITS_OF_AN_ID or not name.isdigit()}
    files = sorted(set(map(str, paths)), key=len, reverse=True)
    notes: list[str] = []
    for text in texts:
        for path in files:
            text = text.replace(path, "[file]")
        text = _PATH.sub("[file]", text)
        for name in sorted((one for one in names if one and one in text), key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "[id]", text)
        notes.append(WarningNote(text))
    return list(dict.fromkeys(notes))


class ExternalNote(str):
    """A note on an external cohort."""
