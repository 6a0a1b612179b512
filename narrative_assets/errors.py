"""The error that users are meant to see."""


class NarrativeError(Exception):
    """A mistake that the user can mend. Its message is one line that says how."""
