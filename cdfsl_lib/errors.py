"""The errors that users are meant to read, and helpers that word them."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message names the cause and the fix."""


class MissingDataError(InputError):
    """A dataset or a public backbone is not on this machine. The message says how to get it."""


class TrainingError(RuntimeError):
    """Training cannot go on, for example because the loss is not finite."""


class RunError(RuntimeError):
    """A notebook or a job failed. The message says which."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    choices = sorted(valid)
    nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 40 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


def require_whole(minimum: int, **values: object) -> None:
    """Refuse any of `values` that is not a whole number of at least `minimum`."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
            raise InputError(f"{name} is {value!r}. Use a whole number of at least {minimum}.")
