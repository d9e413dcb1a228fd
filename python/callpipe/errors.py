"""What callpipe raises, and what it warns with."""

import warnings


class Error(Exception):
    """The input, the pipeline or a call is wrong. The message says where."""


class PassError(Error):
    """A Python pass raised an exception, which is the cause of this one, or made invalid IR."""


class StaleError(Error):
    """A handle was used after its part of the IR was removed, or after its pass ended."""


class CallpipeWarning(UserWarning):
    """A warning about the program, or a note from a command."""


def warn(message: str) -> None:
    """Warns at the line that called the package."""
    warnings.warn(message.removeprefix("warning: "), CallpipeWarning, stacklevel=3)
