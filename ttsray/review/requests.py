"""What the page may send to the server."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ttsray.review.edits import Choice
from ttsray.review.session import PAGE_ROWS, Session

_Cell = Annotated[str, Field(max_length=20_000)]  # a spreadsheet's cell holds 32,767 characters
_Words = Annotated[str, Field(max_length=500)]
_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PageRequest(BaseModel):
    """By itself, it asks for the status, which every answer has."""

    shown: list[str] = Field([], max_length=PAGE_ROWS)
    """The clips on the page. The answer has them as they then are."""

    def run(self, session: Session) -> dict[str, Any]:
        return {}


class _ListClips(PageRequest):
    flag: str = ""
    reason: str = ""
    speaker: str = ""
    words: _Words = ""
    sort: str = ""
    start: str = ""

    def run(self, session: Session) -> dict[str, Any]:
        return session.page(**self.model_dump(exclude={"shown"}))


class _ListSpeakers(PageRequest):
    words: _Words = ""
    first: int = Field(0, ge=0)

    def run(self, session: Session) -> dict[str, Any]:
        return session.speakers(self.words, self.first)


class _CheckName(PageRequest):
    name: _Cell
    replaces: str | None = None

    def run(self, session: Session) -> dict[str, Any]:
        return {"near": session.near_name(self.name, self.replaces)}


class _Surroundings(PageRequest):
    id: str

    def run(self, session: Session) -> dict[str, Any]:
        return session.surroundings(self.id)


class _EditLabel(PageRequest):
    id: str
    field: Literal["text", "speaker"]
    value: _Cell | None
    was: str | None

    def run(self, session: Session) -> dict[str, Any]:
        return session.edit(self.id, self.field, self.value, self.was)


class _Drop(PageRequest):
    id: str
    value: Literal["yes"] | None
    was: str | None

    def run(self, session: Session) -> dict[str, Any]:
        return session.edit(self.id, "drop", self.value, self.was)


class _LetIn(PageRequest):
    id: str
    text: _Cell | None = None
    was: dict[str, str | None]

    def run(self, session: Session) -> dict[str, Any]:
        return session.let_in(self.id, self.text, self.was)


class _MoveCut(PageRequest):
    id: str
    ends: dict[Literal["start_s", "end_s"], _Seconds | None] = Field(min_length=1)
    overrules: bool = False
    was: dict[str, str | None]

    def run(self, session: Session) -> dict[str, Any]:
        return session.move_cut(self.id, {str(end): s for end, s in self.ends.items()}, self.was, self.overrules)


class _Merge(PageRequest):
    source: str
    target: _Cell

    def run(self, session: Session) -> dict[str, Any]:
        return session.merge(self.source, self.target)


class _ChooseSpeaker(PageRequest):
    speaker: str
    choice: Choice

    def run(self, session: Session) -> dict[str, Any]:
        return session.choose(self.speaker, self.choice)


class _Undo(PageRequest):
    edit: int

    def run(self, session: Session) -> dict[str, Any]:
        return session.undo(self.edit)


class _SettleLost(PageRequest):
    restore: bool

    def run(self, session: Session) -> dict[str, Any]:
        return session.settle_lost(self.restore)


REQUESTS: dict[str, type[PageRequest]] = {
    "status": PageRequest,
    "page": _ListClips,
    "speakers": _ListSpeakers,
    "name": _CheckName,
    "surroundings": _Surroundings,
    "edit": _EditLabel,
    "drop": _Drop,
    "let-in": _LetIn,
    "cut": _MoveCut,
    "merge": _Merge,
    "choose": _ChooseSpeaker,
    "undo": _Undo,
    "lost": _SettleLost,
}
