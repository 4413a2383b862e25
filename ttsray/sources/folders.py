"""A folder as a SOURCE: the manifests in it, and the audio that lies outside their reach."""

import functools
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ttsray.core.errors import UsageError
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.sources.finding.paths import PathFinder
from ttsray.sources.finding.texts import Texts
from ttsray.sources.finding.walk import Folders, walk_in_tasks
from ttsray.sources.formats import open_manifest
from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.names import is_media, split_among
from ttsray.sources.readers.audio_files import AudioFiles, TranscriptFinder, list_audio
from ttsray.sources.readers.known_corpus import KnownCorpus, known_corpora
from ttsray.sources.recordings import text_advice, transcribe_advice, unread_text
from ttsray.sources.tables.columns import is_prose, share
from ttsray.text.files import SUFFIXES

_PREFERRED = ("wav.scp", "validated.tsv", "content.txt", *(f"metadata.{e}" for e in ("csv", "jsonl", "parquet")))
"""A folder with one of these is read through it alone: other listings there are parts or copies of it."""

_CANDIDATE = re.compile(r".*\.(csv|tsv|psv|txt|list|jsonl?|ndjson|parquet|arrow|tar)(\.gz)?")
_NEVER = re.compile(r"(readme|licen[cs]e|invalidated|other|reported)\..*|.*\.book\.tsv|cache-\w+\.arrow")
_LIKELY = re.compile(r".*(metadata|filelist|manifest|transcript).*|.*\.(list|jsonl|parquet|arrow|tar)(\.gz)?")
_MANIFEST = re.compile("metadata|filelist|manifest")
_NUMBER = re.compile(r"[-\d.,]+")
_SAMPLE_ROWS = 20
_ERRORS_SHOWN = 3
_MAX_UNLIKELY_FILES = 50  # more .txt or .json files than this in a folder are about one clip each


@dataclass
class _Contents:
    """Of some folders, in the order of the walk."""

    listings: list[Listing] = field(default_factory=list)
    known: list[Listing] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    loose: AudioFiles = field(default_factory=AudioFiles)
    least_loose_rows: int = 0
    paired: bool = False
    """Whether some loose audio has a transcript beside it."""
    unread_text: str | None = None
    """A book or subtitles that belong to some audio, and are no clip's transcript."""

    def extend(self, later: "_Contents") -> None:
        self.listings += later.listings
        self.known += later.known
        self.passed_over += later.passed_over
        self.loose.extend(later.loose)
        self.least_loose_rows += later.least_loose_rows
        self.paired |= later.paired
        self.unread_text = self.unread_text or later.unread_text


def _look_through(request: Request, part_rows: int, walk: Folders) -> _Contents:
    contents, transcripts = _Contents(), TranscriptFinder(request.options)
    own_texts, all_texts = Texts(), Texts(request.location)
    for folder, subfolders, files in walk:
        media = list(filter(is_media, files))
        is_paired = any(transcripts.find(f"{folder}/{name}") for name in media)
        found: list[Listing] = []
        if request.options.format != "folder":
            found, errors = _manifests(request, folder, files, is_paired)
            contents.passed_over += errors
        for listing in found:
            *folders, name = listing.source[len(request.location) :].split("/")
            listing.split = split_among([*folders, *re.split(r"[_.-]", name)])
            corpus = _corpus(listing)
            if corpus and (request.need_text or not corpus.adds_only_text):
                contents.known.append(listing)
        if manifests := [listing for listing in found if not _corpus(listing)]:
            contents.listings += manifests
            subfolders.clear()
        elif media:
            clips = contents.loose.add_folder(folder, media, part_rows)
            count = transcripts.count_beside(folder, clips) if request.need_text else len(clips)
            contents.least_loose_rows += count
            if count < len(clips) and not (contents.unread_text or contents.known):
                sample = (f"{folder}/{name}" for name in clips[:_SAMPLE_ROWS])
                unpaired = itertools.filterfalse(transcripts.find, sample)
                contents.unread_text = unread_text(unpaired, own_texts if is_paired else all_texts)
            contents.paired |= is_paired
    contents.loose.pack(part_rows)
    return contents


def open_folder(request: Request, speaker: str | None, texts: Sequence[str], tasks: Tasks) -> list[Listing]:
    """``speaker`` is for audio that lies right in the folder, and ``texts`` for recordings that have none."""
    found = _Contents()
    listed_rows = 0
    for some in walk_in_tasks(tasks, request.location, functools.partial(_look_through, request, tasks.block_rows)):
        found.extend(some)
        listed_rows += sum(listing.least_rows for listing in some.listings + some.known)
        tasks.expect(max(listed_rows, found.least_loose_rows))

    loose = []
    if found.loose.parts and (found.paired or not request.need_text):
        paired_only = bool(found.listings or found.known) and request.need_text
        loose = [list_audio(request, found.loose, speaker=speaker, paired_only=paired_only, texts=texts)]
        loose[0].least_rows = found.least_loose_rows
    # The first to name a clip has it. What a user wrote into a corpus's folders outranks the corpus's own list.
    listings = found.listings + (loose + found.known if request.need_text else found.known + loose)
    if len(found.passed_over) > _ERRORS_SHOWN:
        found.passed_over[_ERRORS_SHOWN:] = [f"{len(found.passed_over) - _ERRORS_SHOWN:,} more, not shown here"]
    if not listings:
        raise _nothing_to_read(found, request)
    listings[0].notes += [f"another file was passed over: {error}" for error in found.passed_over]
    if found.unread_text and not found.known:
        listings[0].notes.append(text_advice(found.unread_text, [request.location], request.options))
    return listings


def _nothing_to_read(found: _Contents, request: Request) -> UsageError:
    root, unread = request.location, found.unread_text
    causes = "".join(f"\n  {error}" for error in found.passed_over)
    if unread and f"{unread} seems to hold" not in causes:
        advice = text_advice(unread, [root], request.options)
        return UsageError(f"{root} holds audio but no transcript for each clip. {advice}{causes}")
    if found.loose.parts:
        return UsageError(
            f"{root} holds audio but no transcripts. {transcribe_advice([root], request.options)}\n"
            "If you have transcripts, put a .txt or .lab file beside each clip, or give a manifest. "
            f"Audio alone suits voice conversion: --recipe rvc.{causes}"
        )
    return UsageError(f"{root} holds no manifest and no audio, apart from prepared datasets and hidden files.{causes}")


def _corpus(listing: Listing) -> KnownCorpus | None:
    return known_corpora().get(listing.format)


def _manifests(request: Request, folder: str, files: list[str], paired: bool) -> tuple[list[Listing], list[str]]:
    """The folder's own manifests, and why others that look like one are not."""
    names = _candidates(files, paired)
    preferred = [name for wanted in _PREFERRED for name in names if name.lower().removesuffix(".gz") == wanted]
    listings: dict[str, Listing] = {}
    texts: dict[str, list[str]] = {}
    errors = []

    def opened(name: str) -> Listing | UsageError:
        try:
            return open_manifest(request._replace(location=f"{folder}/{name}"))
        except UsageError as error:
            return error

    ordered = list(dict.fromkeys(preferred + names))
    # After a preferred manifest that opens, no other is looked at.
    results = map(opened, ordered) if preferred else in_threads(opened, ordered, folder)
    for name, listing in zip(ordered, results, strict=True):
        likely = name in preferred or _is_likely(name)
        if name not in preferred and is_recordings_text(listing, name, request):
            continue
        if isinstance(listing, UsageError):
            error = listing
            if likely and not isinstance(error, NotAManifest):
                raise error
            if likely or not isinstance(error, NotAManifest) or not name.lower().endswith((".txt", ".json")):
                errors.append(str(error))
            continue
        if name in preferred:
            others = [other for other in names if other != name and _is_likely(other)]
            listing.notes += [f"read instead of {', '.join(others[:8])}"] if others else []
            return [listing], []
        if (corpus := _corpus(listing)) and corpus.is_named(name):
            listings[listing.source] = listing
            continue
        rows = [row for row in itertools.islice(listing.rows(), _SAMPLE_ROWS) if row.audio]
        trust_names = likely or not name.lower().endswith(".txt")
        if _names_audio(listing, rows, request, trust_names):
            listings[listing.source] = listing
            texts[listing.source] = [row.text for row in rows if row.text]
        elif likely:
            errors.append(f"None of the audio that {listing.source} starts with was found. Give it as the SOURCE.")
    labels = [source for source, listing in listings.items() if listing.lacks_text]
    for source in labels + _tables_of_labels(texts, paired):
        del listings[source]
        errors.append(f"{source} seems to hold numbers or labels. If they are transcripts, give it as the SOURCE.")
    return list(listings.values()), errors


def is_recordings_text(listing: Listing | UsageError, name: str, request: Request) -> bool:
    """Among recordings, a file is a book or Whisper's JSON unless most of its rows name audio that is there."""
    if not request.options.recordings or not name.lower().endswith(SUFFIXES) or _MANIFEST.search(name.lower()):
        return False
    if isinstance(listing, UsageError):
        return True
    rows = list(itertools.islice(listing.rows(), _SAMPLE_ROWS))
    return not _corpus(listing) and 2 * sum(_names_audio(listing, [row], request, True) for row in rows) <= len(rows)


def _tables_of_labels(texts: dict[str, list[str]], paired: bool) -> list[str]:
    """The files that list each clip's duration, score or speaker, which must not take the transcripts' place."""
    spoken = {source for source, found in texts.items() if any(map(is_prose, found))}
    doubtful = [source for source, found in texts.items() if found and source not in spoken]
    doubtful = [source for source in doubtful if not _is_likely(posixpath.basename(source))]
    if spoken or paired:
        return doubtful
    return [source for source in doubtful if share(_NUMBER.fullmatch, texts[source]) > 0.5]


def _is_likely(name: str) -> bool:
    return bool(_LIKELY.fullmatch(name.lower()) or split_among([name.partition(".")[0]]))


def _is_candidate(name: str) -> bool:
    if name == "wav.scp" or _corpus_lists().fullmatch(name):
        return True
    return bool(_CANDIDATE.fullmatch(name.lower())) and not (_NEVER.fullmatch(name.lower()) or name in _other_files())


@functools.cache
def _other_files() -> set[str]:
    return {name for corpus in known_corpora().values() for name in corpus.other_files}


@functools.cache
def _corpus_lists() -> re.Pattern[str]:
    return re.compile("|".join(corpus.file_name for corpus in known_corpora().values()))


def _candidates(files: list[str], paired: bool) -> list[str]:
    names = list(filter(_is_candidate, files))
    clips = {name.rpartition(".")[0] for name in files if is_media(name)} if names else set()

    def is_transcript(name: str) -> bool:
        base, extension = posixpath.splitext(name)
        beside_a_clip = base in clips or posixpath.splitext(base)[0] in clips
        return (beside_a_clip and extension.lower() in (".txt", ".json")) or (paired and name.endswith(".trans.tsv"))

    names = [name for name in names if not is_transcript(name)]
    counts = Counter(name.rpartition(".")[2].lower() for name in names)
    crowded = tuple(f".{kind}" for kind in ("txt", "json") if counts[kind] > _MAX_UNLIKELY_FILES)
    return [name for name in names if not name.lower().endswith(crowded) or name in _PREFERRED or _is_likely(name)]


def _names_audio(listing: Listing, rows: list[Row], request: Request, trust_names: bool) -> bool:
    """Tells a manifest from a table of speakers, chapters or scores."""
    are_audio = (row.audio_member or row.reason == "audio_command" or is_media(row.audio or "") for row in rows)
    if trust_names and any(are_audio):
        return True
    sound = (None, "empty_text") if listing.lacks_text else (None,)
    paths = [row.audio for row in rows if row.audio and row.reason in sound and "\0" not in row.audio]
    return PathFinder(request.options).choose(listing.source, paths)[1]
