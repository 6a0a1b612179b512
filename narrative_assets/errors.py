"""The error that users are meant to see."""

from collections.abc import Collection


class NarrativeError(Exception):
    """A mistake that the user can mend. Its message is one line that says how."""


def require_one_of(what: str, value: object, choices: Collection[str]) -> None:
    """Raise NarrativeError, naming the choices, unless the value is one of them."""
    if value not in list(choices):
        raise NarrativeError(f"There is no {what} {value!r}. Choose from {', '.join(choices)}.")
