"""Checks of an estimator's parameters."""

from collections.abc import Callable, Sequence
from math import inf
from numbers import Integral, Real
from typing import Any

_KERNELS = ("linear", "poly", "rbf")
_MAX_KERNEL_ROWS = 10_000


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a value that is not among the choices."""
    if not (isinstance(value, str | Integral | None) and value in choices):
        raise ValueError(f"`{name}` must be one of {choices}; got {value!r}.")


def check_number(name: str, value: Any, rule: str, holds: Callable[[Any], bool]) -> None:
    """Refuse anything but a number for which `holds` is true. `rule` says so in words."""
    if not (isinstance(value, Real) and holds(value)):
        raise ValueError(f"`{name}` must be {rule}; got {value!r}.")


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a finite number above zero."""
    check_number(name, value, "a positive number", lambda number: 0 < number < inf)


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number from `least` up."""
    rule = f"a whole number, {least} or more"
    check_number(name, value, rule, lambda count: isinstance(count, Integral) and value >= least)


def check_kernel(kernel: Any, degree: Any, n_rows: int) -> None:
    """Refuse an unknown kernel, and a kernel matrix that would be too large."""
    check_choice("kernel", kernel, _KERNELS)
    check_count("degree", degree)
    if kernel != "linear" and n_rows > _MAX_KERNEL_ROWS:
        raise ValueError(
            f"The {kernel} kernel takes up to {_MAX_KERNEL_ROWS:,} rows; got {n_rows:,}. "
            "Use the linear kernel, or fewer scans of each person."
        )
