"""Write a step of your own: see ``docs/extending.md``. The modules below are the built-in steps, and may change."""

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection
from ttsray.steps.step import Audio, Step

__all__ = ["Audio", "Column", "Rejection", "Step"]
