"""A bad set-up raises one of these errors, a bad row raises a rejection, and a bug propagates."""


class TtsrayError(Exception):
    """The work failed. The message is written for the user."""

    exit_status = 1


class UsageError(TtsrayError, ValueError):
    """An argument, a file or the installation is wrong. The message names the value and the fix."""

    exit_status = 2


class Rejection(Exception):
    """One row cannot be used. It is recorded with this reason, a short name, and the run goes on with the next."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = str(reason)
        self.detail = str(detail)
