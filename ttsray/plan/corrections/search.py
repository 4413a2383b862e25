"""What is known of a correction's sound in this run, and the means to compare it with a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttsray.audio.decode import AudioRef
from ttsray.audio.sketch import Likeness
from ttsray.core.errors import Rejection
from ttsray.plan.corrections.recordings import Recording, RecordingLookup
from ttsray.store.corrections.bindings import Binding, State, Target
from ttsray.store.corrections.file import Edit

RECODED_S = 0.25
"""A codec changes a length by less."""


class Question(NamedTuple):
    """Whether a recording holds these sounds."""

    ref: AudioRef
    file_stamp: str
    targets: list[Target]
    anywhere: bool = False
    """Each is then "shifted" if it is there at all, and is not described anew."""


class Probed(NamedTuple):
    length_s: float
    likenesses: list[Likeness]
    targets: list[Target]
    """Each with the hash and the sketch of what lies in its place in this recording."""


Probe = Callable[[Sequence[Question]], list[Probed | Rejection]]


class Compared(NamedTuple):
    """The part of ``Probed`` that is about one correction."""

    length_s: float
    likeness: Likeness
    target: Target


@dataclass(eq=False)
class Followed:
    """A correction, and what this run makes of it."""

    binding: Binding
    recording: Recording | None = None
    """Where it applies. If its state is ``unread``, the recording that could not be compared."""
    would_be_lost: bool = False
    """Its recording is still there, and has been edited so that the correction no longer fits."""
    suspect: str | None = None
    """The id of the recording that seems to be that edited one, if it has another."""

    @property
    def edit(self) -> Edit:
        return self.binding.edit

    @property
    def state(self) -> State:
        return self.binding.state

    @property
    def has_target(self) -> bool:
        return self.binding.target is not None

    @property
    def target(self) -> Target:
        assert self.binding.target
        return self.binding.target

    @property
    def length_s(self) -> float:
        """Of the recording that it was made for, as far as that is known."""
        return self.target.length_s or self.target.last_end_s or 0.0

    def not_applied(self, state: State, replaced_by: str | None = None) -> None:
        self.binding = Binding(self.edit, self.target, state, replaced_by)

    def found_in(self, recording: Recording, target: Target) -> None:
        target = target._replace(
            recording=recording.id,
            audio=recording.ref.location,
            audio_member=recording.ref.member,
            source=recording.clips[0]["source"],
            stamp=recording.stamp,
        )
        self.binding = Binding(self.edit, target, "applied")
        self.recording = recording
        self.would_be_lost = False
        self.suspect = None

    def lost_in(self, recording: Recording) -> None:
        self.would_be_lost = True
        self.suspect = recording.id


Candidates = Sequence[tuple[Recording, list[Followed]]]
"""Recordings, each with the corrections whose sound it may hold."""


@dataclass(frozen=True)
class Search:
    recordings: RecordingLookup
    splits: bool
    """Whether the recipe cuts recordings into clips."""
    probe: Probe

    def compare(
        self, candidates: Candidates, *, anywhere: bool = False
    ) -> Iterator[tuple[Recording, Followed, Compared | Rejection]]:
        """Decodes each recording once."""
        for (recording, corrections), answer in zip(candidates, self._ask(candidates, anywhere), strict=True):
            for number, correction in enumerate(corrections):
                if isinstance(answer, Rejection):
                    yield recording, correction, answer
                else:
                    compared = Compared(answer.length_s, answer.likenesses[number], answer.targets[number])
                    yield recording, correction, compared

    def with_lengths(self, recordings: list[Recording]) -> list[tuple[Recording, float]]:
        """Those that can be read, each with its length in seconds."""
        if self.splits:
            answers = self._ask([(recording, []) for recording in recordings], anywhere=False)
            lengths_s = [answer.length_s if isinstance(answer, Probed) else None for answer in answers]
        else:
            lengths_s = [recording.clips[0]["duration_s"] for recording in recordings]
        pairs = zip(recordings, lengths_s, strict=True)
        return [(recording, length_s) for recording, length_s in pairs if length_s is not None]

    def _ask(self, candidates: Candidates, anywhere: bool) -> list[Probed | Rejection]:
        questions = []
        for recording, corrections in candidates:
            targets = [correction.target for correction in corrections]
            questions.append(Question(recording.ref, recording.file_stamp or "", targets, anywhere))
        return self.probe(questions)
