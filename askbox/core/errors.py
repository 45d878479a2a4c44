"""Failures that a user can act on. The command line prints them as one line."""


class AskboxError(Exception):
    """Something the user can fix; the message says what and how."""


class UnreadableImage(AskboxError):
    """One image cannot be fetched or decoded. It is reported and skipped."""
