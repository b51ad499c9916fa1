"""How scans were processed, and whether two kinds of scan can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

TISSUES = ("gm", "wm", "csf")
NATIVE = "native"
UNMODULATED = "unmodulated"
WITHOUT_HEAD_SIZE = "modulated (non-linear only)"
UNSMOOTHED = "unsmoothed"
NOT_SUVR = "not SUVR"
UNCORRECTED = "not corrected for partial volume"
PREPROCESS_MARK = "nimdtl preprocess"

# What is compared, and how each is put into words.
_WORDING = {
    "modality": "{}",
    "modulation": "{}",
    "reference": "{}",
    "smoothing": "{}",
    "pipeline": "from {}",
    "version": "of version {}",
    "space": "in {} space",
    "reconstruction": "reconstructed as {}",
    "correction": "{}",
}
_UNITS = {"volume": "mL", "relative volume": "mL at the template's head size"}


@dataclass(frozen=True)
class Making:
    """How a scan, or all scans of a modality, were processed. None means not stated.

    `modality` is a tissue or a tracer, and `correction` is for partial volume. The fields from
    `mark` on are known once the scans are measured. `mark` is what `nimdtl preprocess` wrote into
    their headers, or empty. `appearance` holds the median of `measure_appearance` over the scans,
    and `spread` its robust standard deviation.
    """

    modality: str | None = None
    modulation: str | None = None
    reference: str | None = None
    smoothing: str | None = None
    pipeline: str | None = None
    version: str | None = None
    space: str | None = None
    reconstruction: str | None = None
    correction: str | None = None
    mark: str | None = None
    measure: str | None = None
    appearance: list[float] | None = None
    spread: list[float] | None = None

    @property
    def scaled(self) -> bool | None:
        """Whether tissue maps are modulated, or PET is SUVR."""
        stated = self.modulation or self.reference
        return None if stated is None else stated not in (UNMODULATED, NOT_SUVR)

    @property
    def unit(self) -> str | None:
        """The unit of `measure`, if it has one."""
        return _UNITS.get(self.measure or "")

    def __str__(self) -> str:
        stated = [
            self._words(name) for name in _WORDING if getattr(self, name) not in (None, UNCORRECTED)
        ]
        stated += [self.mark] if self.mark else []
        return ", ".join(stated) or "of unknown processing"

    def _words(self, name: str) -> str:
        if name == "mark":
            return f"from {self.mark or 'another pipeline, or from nimdtl 0.1'}"
        return _WORDING.get(name, "measured as {}").format(getattr(self, name))

    def conflict(self, other: "Making") -> tuple[str, str] | None:
        """The first field in which the two records differ, described for each of them."""
        for name in (*_WORDING, "mark", "measure"):
            own, others = getattr(self, name), getattr(other, name)
            if own is not None and others is not None and own != others:
                return self._words(name), other._words(name)
        return None

    def __or__(self, other: "Making") -> "Making":
        """Merge two records. Where both state a field, this one is used."""
        return replace(other, **{k: v for k, v in vars(self).items() if v is not None})


def one_making(scans: Iterable[tuple[object, Making]]) -> Making:
    """Merge the records of named scans, and refuse scans that were processed differently."""
    examples: dict[Making, object] = {}
    for name, making in scans:
        examples.setdefault(making, name)
    common = Making()
    for making, name in examples.items():
        for earlier, earlier_name in examples.items():
            if words := making.conflict(earlier):
                raise ValueError(
                    f"{name} is {words[0]} but {earlier_name} is not: it is {words[1]}. Their "
                    "values cannot be compared. Give scans of one kind."
                )
        common |= making
    return common
