"""Find weights and tokenizer files: a path, ``hf://owner/repo/file@revision`` or an https URL."""

import hashlib
import re
import urllib.parse
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ttsray.core import storage
from ttsray.core.errors import UsageError

POCKET_TTS_TOKENIZER = (
    "hf://kyutai/pocket-tts-without-voice-cloning/tokenizer.model@d4fdd22ae8c8e1cb3634e150ebeff1dab2d16df3"
)

_REVISION = r"refs/pr/\d+|[^/@]+"
_HUB = re.compile(
    r"hf://(?:models/)?(?!datasets/|spaces/)(?P<repo>[^/@]+/[^/@]+)"
    rf"(?:@(?P<early>{_REVISION}))?/(?P<name>[^@]+)(?:@(?P<late>[^@]+))?"
)
_HUB_PAGE = re.compile(
    r"https://huggingface\.co/(?P<repo>[^/]+/[^/]+)"
    rf"/(?:blob|resolve)/(?P<revision>{_REVISION})/(?P<name>[^?#]+)(?:[?#].*)?"
)
_SNAPSHOT = re.compile(r"/snapshots/([0-9a-f]{40})/")  # in the hub client's cache
_DOWNLOAD_TIMEOUT_S = 60


class MissingModelFile(UsageError):
    """The folder or repository is there, and does not hold this file."""


class UnreachableModelFile(UsageError):
    """The hub did not answer, and the cache does not say whether the repository holds this file."""


@dataclass(frozen=True)
class ModelFile:
    """A file that the driver has found. It travels to workers, which fetch it once per node if they lack it."""

    reference: str
    local: str
    sha256: str
    commit: str | None = None
    """Of the driver's copy of a hub file. A branch may have moved on since that was cached."""

    def __fspath__(self) -> str:
        return str(self.path())

    __str__ = __fspath__

    def path(self) -> Path:
        if Path(self.local).is_file():
            if _sha256(Path(self.local)) != self.sha256:
                raise UsageError(f"{self.local} differs between nodes, or changed during the run. Run it again.")
            return Path(self.local)
        if not storage.is_remote(self.reference):
            raise UsageError(f"{self.local} is not on every node. Put the model files on storage that all nodes share.")
        if self.commit:
            path = _from_hub(_parse_hub(self.reference)._replace(revision=self.commit))
        else:
            path = _fetch(self.reference)
        if _sha256(path) != self.sha256:
            if not self.reference.startswith("hf://"):
                path.unlink(missing_ok=True)  # or the next call would take it for the driver's copy
            raise UsageError(f"{self.reference} differs between nodes. Name a revision: hf://owner/repo/file@revision.")
        return path


@dataclass(frozen=True)
class ModelFinder:
    """Looks references up, in ``folder`` (the ``--models`` option) first.

    The folder holds a hub file as ``owner/repo/file``, or as plain ``file``. The plain name stands in only for the
    recipe's own files (``by_name``): a ``tokenizer.json`` there must not replace another one that the user asked for.
    """

    folder: Path | None = None
    by_name: bool = True

    def file(self, reference: str) -> ModelFile:
        if page := _HUB_PAGE.fullmatch(reference):  # a browser's address gives a web page, not the file
            reference = f"hf://{page['repo']}@{page['revision']}/{urllib.parse.unquote(page['name'])}"
        if not storage.is_remote(reference):
            path = Path(storage.absolute(reference))
            if not path.is_file():
                problem = "is a folder" if path.is_dir() else "does not exist"
                raise MissingModelFile(f"The model file {reference} {problem}.")
            reference = str(path)
        else:
            path = self._in_folder(reference) or _fetch(reference)
        snapshot = reference.startswith("hf://") and _SNAPSHOT.search(path.as_posix())
        return ModelFile(reference, str(path), _sha256(path), snapshot[1] if snapshot else None)

    def optional(self, reference: str) -> ModelFile | None:
        try:
            return self.file(reference)
        except MissingModelFile:
            return None

    def first(self, references: Sequence[str]) -> ModelFile | None:
        """One of the forms that a file may have. A copy on this machine comes first, so that no network is needed."""
        if not (self.folder and self.by_name):
            references = sorted(references, key=self._needs_download)
        return next(filter(None, map(self.optional, references)), None)

    def _needs_download(self, reference: str) -> bool:
        if not reference.startswith("hf://"):
            return storage.is_remote(reference)
        return self._in_folder(reference) is None and not _is_cached(_parse_hub(reference))

    def _in_folder(self, reference: str) -> Path | None:
        if self.folder is None or not reference.startswith("hf://"):
            return None
        hub = _parse_hub(reference)
        if (self.folder / hub.repo / hub.name).is_file():
            return self.folder / hub.repo / hub.name
        if not self.by_name:
            return None
        if not (self.folder / hub.name).is_file():
            raise MissingModelFile(f"--models {self.folder} has no {hub.name}. Copy it there from {hub.repo}.")
        return self.folder / hub.name


def within(model: str, name: str) -> str:
    """The reference of a file in a model given as a folder, ``owner/repo`` or ``hf://owner/repo[/folder][@rev]``."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[^/@]+)?", model) and not Path(model).is_dir()
    if is_hub_name:
        model = f"hf://{model}"
    late = re.fullmatch(r"(hf://[^@]+)(@[^/@]+)", model)
    return f"{late[1].rstrip('/')}/{name}{late[2]}" if late else f"{model.rstrip('/')}/{name}"


def file_or_within(model: str, name: str) -> str:
    """The reference itself, or that of the file ``name`` if it is a local folder or a whole hub repository."""
    is_folder = re.fullmatch(r"hf://[^/]+/[^/]+/?", model) or Path(model).expanduser().is_dir()
    return within(model, name) if is_folder else model


class _HubFile(NamedTuple):
    repo: str
    name: str
    revision: str | None


def _parse_hub(reference: str) -> _HubFile:
    match = _HUB.fullmatch(reference)
    if not match or (match["early"] and match["late"]):
        raise UsageError(f"{reference} is no file of a model repository. Write hf://owner/repo/file[@revision].")
    revision = match["early"] or match["late"]
    return _HubFile(match["repo"], match["name"], revision and urllib.parse.unquote(revision))


def _fetch(reference: str) -> Path:
    if reference.startswith("hf://"):
        return _from_hub(_parse_hub(reference))
    if not reference.startswith(("https://", "s3://")):
        raise UsageError(f"{reference} cannot be fetched. Give a path, or an hf://, https:// or s3:// reference.")
    key = hashlib.sha256(reference.encode()).hexdigest()[:16]
    name = re.sub(r"[^\w.-]", "_", reference.split("?")[0].rsplit("/", 1)[-1])[-80:]
    path = storage.cache_folder() / "downloads" / f"{key}-{name}"
    try:
        if not reference.startswith("https://"):
            # An object may be replaced under its name, so it is read again on each run.
            data = storage.read_bytes(reference)
            path = path.with_name(f"{hashlib.sha256(data).hexdigest()[:16]}-{name}")
            if not path.is_file():
                storage.write_bytes(str(path), data)
        elif not path.is_file():
            storage.write_bytes(str(path), _download(reference))
    except OSError as error:
        raise UsageError(f"Could not download {reference} ({error}). Fetch it yourself and give its path.") from error
    return path


def _download(url: str) -> bytes:
    import ssl
    from http.client import HTTPException

    try:
        with urllib.request.urlopen(url, timeout=_DOWNLOAD_TIMEOUT_S, context=ssl.create_default_context()) as response:
            return bytes(response.read())
    except (HTTPException, ValueError) as error:
        raise OSError(repr(error)) from error


def _is_cached(hub: _HubFile) -> bool:
    import huggingface_hub

    try:
        return isinstance(huggingface_hub.try_to_load_from_cache(hub.repo, hub.name, revision=hub.revision), str)
    except huggingface_hub.errors.HFValidationError:
        return False  # the download says what is wrong with the name


def _from_hub(hub: _HubFile) -> Path:
    import huggingface_hub
    from huggingface_hub import errors

    missing = MissingModelFile(f"{hub.repo} on the Hugging Face hub has no file {hub.name}.")
    try:
        # The cache comes first, so that a nightly run needs no network and its weights do not change unasked.
        cached = huggingface_hub.try_to_load_from_cache(hub.repo, hub.name, revision=hub.revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:
            raise missing
        return Path(huggingface_hub.hf_hub_download(hub.repo, hub.name, revision=hub.revision))
    except errors.RemoteEntryNotFoundError as error:
        raise missing from error
    except errors.GatedRepoError as error:
        raise UsageError(
            f"{hub.repo} is gated. Accept its terms at https://huggingface.co/{hub.repo}, "
            f"and set HF_TOKEN to that account's token, on every node."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UsageError(
            f"The Hugging Face hub shows no repository {hub.repo}. Check the name. "
            f"If it is private, set HF_TOKEN or run: hf auth login"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UsageError(f"{hub.repo} on the Hugging Face hub has no revision {hub.revision or 'main'}.") from error
    except (OSError, errors.HFValidationError, errors.HTTPError) as error:  # the last is its HTTP client's own
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 401:
            raise UsageError("The Hugging Face hub refused the token. Mend HF_TOKEN, or run: hf auth login") from error
        cause = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
        raise (UnreachableModelFile if isinstance(error, errors.LocalEntryNotFoundError) else UsageError)(
            f"Could not download {hub.name} from {hub.repo} ({cause}). "
            f"Put the recipe's model files in one folder under their hub names, and pass --models FOLDER."
        ) from error


def _sha256(path: Path) -> str:
    """A file's hash, remembered by its size and times: weights take a second per gigabyte to hash."""
    info = path.stat()
    identity = f"{path.resolve()}|{info.st_size}|{info.st_mtime_ns}|{info.st_ctime_ns}"
    note = storage.cache_folder() / "hashes" / hashlib.sha256(identity.encode()).hexdigest()
    if note.is_file():
        return note.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if info.st_size > 1 << 24:
        storage.write_bytes(str(note), digest.encode())
    return digest
