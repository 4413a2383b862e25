"""What the plan must know of a speech recogniser to give each clip its language."""

from collections.abc import Sequence
from typing import NamedTuple

from ttsray.steps.step import Files, Step


class Settled(NamedTuple):
    """A clip's language."""

    code: str | None
    fault: str | None = None
    """Why the clip is rejected."""


class Recogniser(Step):
    """It reads ``LANGUAGE_CODE``, chooses a language itself where that is null, and makes ``HEARD_LANGUAGE``.

    For the clips of recordings, one of its ``companions`` makes ``LANGUAGE_GUESSES``.
    """

    def given_languages(self, files: Files, codes: Sequence[str | None]) -> list[Settled]:
        """The language to recognise a clip in, for each code that a label gives. It has a fault if it is unknown."""
        raise NotImplementedError

    def settle_languages(self, clips: Sequence[tuple[float, str]], given: str | None, usual: str) -> list[Settled]:
        """For the clips of one recording, each as its duration in seconds and its guesses.

        ``given`` is the language that the user or the source names, and ``usual`` the one most heard in the source.
        """
        raise NotImplementedError
