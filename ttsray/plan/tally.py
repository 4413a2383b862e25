"""The sums over a plan: all that the driver learns about the rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ttsray.store.dataset import Counts

Need = frozenset[str]
"""The sections that must be computed for a clip."""


@dataclass
class Tally:
    clips: int = 0
    kept: int = 0
    recordings: int = 0
    recordings_kept: int = 0
    audio_s: float = 0
    recorded_s: float = 0
    """The length of all recordings, if the segmenter tells it. Each channel counts where they are cut apart."""
    recordings_by_channel: int = 0
    languages_s: dict[str, float] = field(default_factory=dict)
    """Of the kept clips of recordings that are recognised."""
    current: int = 0
    """Clips that are stored, and right in every column."""
    unhashed: int = 0
    unhashed_s: float = 0
    rejected: Counter[str] = field(default_factory=Counter)
    rejected_s: dict[str, float] = field(default_factory=dict)
    needs: Counter[Need] = field(default_factory=Counter)
    needs_s: dict[Need, float] = field(default_factory=dict)

    long: int = 0
    stand_ins: int = 0
    """Published rows that stay, though their audio could not be read."""
    corrected_in_vain: int = 0
    """Rejected clips whose text was corrected."""
    examples: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The first row for each reason, and for each of the three counts above, by its name."""

    current_by_shard: Counter[int] = field(default_factory=Counter)
    clips_by_shard: Counter[int] = field(default_factory=Counter)
    """A clip counts for the shard that has its segmenter's columns."""
    shared_shards: set[int] = field(default_factory=set)
    """Those that give some columns to a clip that counts for another."""

    def add(self, later: "Tally") -> None:
        self.examples = later.examples | self.examples
        for name in vars(self).keys() - {"examples"}:
            own, other = getattr(self, name), getattr(later, name)
            if isinstance(own, Counter | set):
                own.update(other)
            elif isinstance(own, dict):
                own.update({key: own.get(key, 0) + seconds for key, seconds in other.items()})
            else:
                setattr(self, name, own + other)

    def counts(self) -> Counts:
        reasons = sorted(self.rejected, key=lambda reason: (-self.rejected[reason], reason))
        timed = [reason for reason in reasons if self.rejected_s[reason]]
        return Counts(
            rows_in=self.clips,
            rows_kept=self.kept,
            rows_rejected=self.clips - self.kept,
            recordings_in=self.recordings,
            recordings_kept=self.recordings_kept,
            recordings_rejected=self.recordings - self.recordings_kept,
            audio_s=round(self.audio_s, 3),
            rejected_by_reason={reason: self.rejected[reason] for reason in reasons},
            rejected_s_by_reason={reason: round(self.rejected_s[reason], 3) for reason in timed},
        )
