"""A folder as a SOURCE: the manifests in it, and the audio that lies outside their reach."""

import itertools
import posixpath
import re
from collections import Counter

from ttsray.core.errors import UsageError
from ttsray.manifests.finding.paths import PathFinder
from ttsray.manifests.finding.walk import walk
from ttsray.manifests.formats import open_manifest
from ttsray.manifests.listing import Listing, NotAManifest, Request, Row
from ttsray.manifests.names import is_audio, split_among, stem
from ttsray.manifests.readers.audio_files import Sidecars, audio_in, list_audio
from ttsray.manifests.tables.column_orders import is_prose, share

_PREFERRED = ("wav.scp", "validated.tsv", "content.txt", *(f"metadata.{e}" for e in ("csv", "jsonl", "parquet")))
"""A folder with one of these is read through it alone: other listings there are parts or copies of it."""

_CANDIDATE = re.compile(r".*\.(csv|tsv|psv|txt|list|jsonl?|ndjson|parquet|tar)(\.gz)?")
_NEVER = re.compile(r"(readme|licen[cs]e|invalidated|other|reported)\..*|.*\.book\.tsv")
_LIKELY = re.compile(r".*(metadata|filelist|manifest|transcript).*|.*\.(list|jsonl|parquet|tar)(\.gz)?")
_NUMBER = re.compile(r"[-\d.,]+")
_SAMPLE_ROWS = 20
_MAX_UNLIKELY_FILES = 50  # more .txt or .json files than this in a folder are about one clip each


def open_folder(request: Request, speaker: str | None) -> list[Listing]:
    """``speaker`` is for audio that lies right in the folder."""
    root, listings, loose = request.location, [], []
    passed_over: list[str] = []
    sidecars, paired = Sidecars(), False
    for folder, subfolders, files in walk(root):
        first_audio = next(filter(is_audio, files), None)
        here = first_audio is not None and any(sidecars.find(f"{folder}/{n}") for n in files if is_audio(n))
        found, errors = ([], []) if request.options.format == "folder" else _manifests(request, folder, files, here)
        passed_over += errors[: 3 - len(passed_over)]
        for listing in found:
            *folders, name = listing.source[len(root) :].split("/")
            listing.split = split_among([*folders, *re.split(r"[_.-]", name)])
        if found:
            listings += found
            subfolders.clear()
        elif first_audio:
            loose.append(folder)
            paired |= here

    if loose and (paired or not request.need_text):
        paired_only = bool(listings) and request.need_text
        listings.append(list_audio(request, lambda: audio_in(loose), speaker=speaker, paired_only=paired_only))
    if listings:
        listings[0].notes += [f"another file was passed over: {error}" for error in passed_over]
        return listings
    causes = "".join(f"\n  {error}" for error in passed_over)
    if loose:
        raise UsageError(
            f"{root} holds audio but no transcripts. Put a .txt or .lab file beside each clip, or give a manifest. "
            f"Audio alone suits voice conversion: --recipe rvc.{causes}"
        )
    raise UsageError(f"{root} holds no manifest and no audio, apart from prepared datasets and hidden files.{causes}")


def _manifests(request: Request, folder: str, files: list[str], paired: bool) -> tuple[list[Listing], list[str]]:
    """The folder's own manifests, and why others that look like one are not."""
    names = _candidates(files, paired)
    preferred = [name for wanted in _PREFERRED for name in names if name.lower().removesuffix(".gz") == wanted]
    listings: dict[str, Listing] = {}
    texts: dict[str, list[str]] = {}
    errors = []
    for name in dict.fromkeys(preferred + names):
        likely = name in preferred or _is_likely(name)
        try:
            listing = open_manifest(request._replace(location=f"{folder}/{name}"))
        except UsageError as error:
            if likely and not isinstance(error, NotAManifest):
                raise
            if likely or not isinstance(error, NotAManifest) or not name.lower().endswith((".txt", ".json")):
                errors.append(str(error))
            continue
        if name in preferred:
            others = [other for other in names if other != name and _is_likely(other)]
            listing.notes += [f"read instead of {', '.join(others[:8])}"] if others else []
            return [listing], []
        rows = [row for row in itertools.islice(listing.rows(), _SAMPLE_ROWS) if row.audio]
        if _names_audio(listing.source, rows, request, trust_names=likely or not name.lower().endswith(".txt")):
            listings[listing.source] = listing
            texts[listing.source] = [row.text for row in rows if row.text]
        elif likely:
            errors.append(f"None of the audio that {listing.source} starts with was found. Give it as the SOURCE.")
    for source in _tables_of_labels(texts, paired):
        del listings[source]
        errors.append(f"{source} seems to hold numbers or labels. If they are transcripts, give it as the SOURCE.")
    return list(listings.values()), errors


def _tables_of_labels(texts: dict[str, list[str]], paired: bool) -> list[str]:
    """The files that list each clip's duration, score or speaker, which must not take the transcripts' place."""
    spoken = {source for source, found in texts.items() if any(map(is_prose, found))}
    return [
        source
        for source, found in texts.items()
        if found and source not in spoken and not _is_likely(posixpath.basename(source))
        if spoken or paired or share(_NUMBER.fullmatch, found) > 0.5
    ]


def _is_likely(name: str) -> bool:
    return bool(_LIKELY.fullmatch(name.lower()) or split_among([name.partition(".")[0]]))


def _candidates(files: list[str], paired: bool) -> list[str]:
    names = [
        n for n in files if n == "wav.scp" or (_CANDIDATE.fullmatch(n.lower()) and not _NEVER.fullmatch(n.lower()))
    ]
    clips = {stem(name) for name in files if is_audio(name)} if names else set()

    def is_sidecar(name: str) -> bool:
        base, extension = posixpath.splitext(name)
        beside_a_clip = base in clips or posixpath.splitext(base)[0] in clips
        return (beside_a_clip and extension.lower() in (".txt", ".json")) or (paired and name.endswith(".trans.tsv"))

    names = [name for name in names if not is_sidecar(name)]
    counts = Counter(name.rpartition(".")[2].lower() for name in names)
    crowded = tuple(f".{kind}" for kind in ("txt", "json") if counts[kind] > _MAX_UNLIKELY_FILES)
    return [name for name in names if not name.lower().endswith(crowded) or name in _PREFERRED or _is_likely(name)]


def _names_audio(source: str, rows: list[Row], request: Request, trust_names: bool) -> bool:
    """Tells a manifest from a table of speakers, chapters or scores."""
    if trust_names and any(
        row.audio_member or row.reason == "audio_command" or is_audio(row.audio or "") for row in rows
    ):
        return True
    paths = [row.audio for row in rows if row.audio and not row.reason and "\0" not in row.audio]
    return PathFinder(request.options).choose(source, paths)[1]
