"""Failures that a user can act on. The command line prints them as one line."""


class AskboxError(Exception):
    """Something the user can fix; the message says what and how."""


class UnreadableImage(AskboxError):
    """One image cannot be fetched or decoded. It is reported and skipped."""


def from_newer_askbox(start: str) -> AskboxError:
    """The refusal of a stored format that is too new. `start` is as "This file was written by"."""
    return AskboxError(f"{start} a newer askbox. Upgrade askbox.")
