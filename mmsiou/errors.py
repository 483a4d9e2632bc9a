"""The error that users can put right themselves, and phrases for its messages."""


class InputError(ValueError):
    """A value, file or setting is wrong. The message names it and gives the fix."""
