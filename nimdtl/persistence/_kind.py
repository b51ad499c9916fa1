"""The terms in which the schema is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nimdtl.persistence._checks import Check


@dataclass(frozen=True)
class Field:
    """Where a field of the file lives in today's objects, and what it holds.

    An attribute that a fit sets only `sometimes` is written as null when it is not set.
    """

    attribute: str
    check: Check
    sometimes: bool = False


@dataclass(frozen=True)
class Kind:
    """A kind of record: today's class for it, and its fields by ``"section.name"``.

    `needs` lists the settings that prediction reads, for which no default may stand in.
    `portable` gives the settings to write in place of those that name a file. `verify` tests that
    the fields of the object that was read agree. A record has as many features as the record
    around it, unless it is an estimator or it `selects` among them.
    """

    cls: type
    fields: Mapping[str, Field] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    portable: Callable[[Any], dict[str, Any]] | None = None
    verify: Callable[[Any], None] | None = None
    selects: bool = False
