"""Files by *location*: a local path or an ``s3://`` URI, as a plain string. Every request to S3 backs off."""

import atexit
import contextlib
import functools
import io
import itertools
import os
import posixpath
import random
import re
import shutil
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.fs

from ttsray.core.errors import UsageError

TEMPORARY_SUFFIX = ".partial"

_LOCAL = pyarrow.fs.LocalFileSystem()
_RETRY_S = 60  # unless TTSRAY_S3_RETRY_S says otherwise
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 10
_ONE_REQUEST_BYTES = 8 << 20  # pyarrow uploads more than 10 MiB in parts
_MAY_PASS = re.compile(  # pyarrow's errors carry no code but in their text
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|NETWORK_CONNECTION|REQUEST_TIMEOUT)"
    r"|\(HTTP status (408|429|50[0234])\)|Please (try again|reduce your request rate)"
)
_GONE = re.compile(r"AWS Error (NO_SUCH_KEY|RESOURCE_NOT_FOUND during GetObject)")  # a read's 404 comes as either
_JITTER = random.SystemRandom()  # a seeded or forked process must not pause in step with the others
_OUTAGES: dict[str, tuple[float, float]] = {}
"""By bucket: the first and the last failure since its last answer."""
_LENT: weakref.WeakValueDictionary[int, memoryview] = weakref.WeakValueDictionary()
_T = TypeVar("_T")


class NotAFileError(FileNotFoundError):
    """A pipe, a socket or a device lies where a file is wanted."""


class FileStat(NamedTuple):
    size: int
    mtime_ns: int


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    location = os.fspath(location)
    return location.rstrip("/") if is_remote(location) else os.path.abspath(os.path.expanduser(location))


def real_location(location: str) -> str:
    """With its links followed."""
    return location if is_remote(location) else os.path.realpath(location)


def suffix_of(location: str) -> str:
    """With its dot, in lower case."""
    return posixpath.splitext(location)[1].lower()


def filesystem(location: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """The file system that holds a location, and the path within it. Calls made on it directly do not back off."""
    if not is_remote(location):
        return _LOCAL, location
    scheme, path = location.split("://", 1)
    if scheme != "s3":
        raise UsageError(f"{location} cannot be opened: use a local path or an s3:// URI.")
    return _s3(_bucket(location), process=os.getpid()), path


def _bucket(location: str) -> str:
    return location.split("/", 3)[2]


@functools.cache
def _s3(bucket: str, in_parts: bool = False, process: int = 0) -> pyarrow.fs.FileSystem:
    """A client for each process: a forked DataLoader worker must not read from its parent's connections."""
    bar_metadata_address()
    endpoint = s3_endpoint()
    named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return pyarrow.fs.S3FileSystem(
        region=(named or "us-east-1") if endpoint else _region(bucket, named),
        endpoint_override=endpoint,
        allow_delayed_open=not in_parts,
        # 1.6 s of quick retries for each request, or a call that makes many (a long listing) would never get through.
        retry_strategy=pyarrow.fs.AwsDefaultS3RetryStrategy(max_attempts=6),
    )


def bar_metadata_address() -> None:
    """A new AWS client asks the cloud's metadata address for credentials unless told not to. Only cluster nodes may."""
    if "RAY_ADDRESS" not in os.environ and "RAY_JOB_ID" not in os.environ:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


def s3_endpoint() -> str | None:
    """pyarrow reads it from the environment only when it builds a file system from a URI."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def _region(bucket: str, named: str | None) -> str:
    """The bucket's own region, since pyarrow follows no redirect."""
    if named and named.startswith(("cn-", "us-gov-", "us-iso", "eusc-")):
        return named  # these clouds have their own buckets, of which the public one knows nothing
    try:
        return str(pyarrow.fs.resolve_s3_region(bucket))
    except OSError:
        if named:  # a private network may reach only its own region
            return named
        raise


def _call(location: str, function: Callable[[pyarrow.fs.FileSystem, str], _T]) -> _T:
    """Call ``function`` with the file system and the path. On S3 it must be safe to repeat."""
    if not is_remote(location):
        return function(*filesystem(location))
    bucket, began, pause_s = _bucket(location), time.monotonic(), _FIRST_PAUSE_S
    while True:
        try:
            result = function(*filesystem(location))
        except OSError as error:
            if not _MAY_PASS.search(str(error)):
                _OUTAGES.pop(bucket, None)
                if _GONE.search(str(error)):
                    raise FileNotFoundError(f"{location} does not exist") from error
                raise
            failing_s = max(time.monotonic() - began, _outage_s(bucket))
            if failing_s >= retry_s():
                raise OSError(f"S3 kept failing for {failing_s:.0f} s ({error})") from error
            time.sleep(min(_JITTER.uniform(0, pause_s), retry_s() - failing_s))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        else:
            _OUTAGES.pop(bucket, None)
            return result


def _outage_s(bucket: str) -> float:
    """Note a failure. Calls share the wait for a bucket that answers none of them, or each file would take a minute."""
    now = time.monotonic()
    first, last = _OUTAGES.get(bucket, (now, now))
    first = first if now - last < 2 * _LONGEST_PAUSE_S else now
    _OUTAGES[bucket] = first, now
    return now - first


def retry_s() -> float:
    """For how long a request to S3 is tried again."""
    text = os.environ.get("TTSRAY_S3_RETRY_S") or str(_RETRY_S)
    if not re.fullmatch(r"\d+(\.\d*)?", text):
        raise UsageError(f"TTSRAY_S3_RETRY_S cannot be {text!r}. Give a number of seconds, such as {_RETRY_S}.")
    return float(text)


class _Object(io.RawIOBase):
    """An open object on S3."""

    def __init__(self, location: str) -> None:
        self._location, self._position = location, 0
        self._file = _call(location, lambda fs, path: fs.open_input_file(path))

    def readable(self) -> bool:
        return True

    def read_at(self, count: int, offset: int) -> bytes:
        return _call(self._location, lambda *_: self._file.read_at(count, offset))

    def read(self, count: int | None = -1) -> bytes:
        left = max(self._file.size() - self._position, 0)
        data = self.read_at(left if count is None or count < 0 else min(count, left), self._position) if left else b""
        self._position += len(data)
        return data

    def read_buffer(self, count: int) -> memoryview:
        """How Arrow's own readers read."""
        buffer = memoryview(self.read(count))
        _LENT[id(buffer)] = buffer
        return buffer

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size())[whence]
        return self._position


class _RemoteFile(pa.PythonFile):
    def __init__(self, handle: _Object, mode: str) -> None:
        self.read_at = handle.read_at  # the inherited one moves the position, and lets one thread read at a time


@atexit.register
def _await_lent_buffers() -> None:
    """Arrow's threads let go of a buffer a moment after a read has returned. Once Python is ending, that aborts it."""
    deadline = time.monotonic() + 1
    while _LENT and time.monotonic() < deadline:
        time.sleep(0.005)


def _info(location: str) -> pyarrow.fs.FileInfo:
    return _call(location, lambda fs, path: fs.get_file_info(path))


def stat(location: str) -> FileStat | None:
    """Size and modification time, or None where there is no regular file."""
    info = _info(location)
    return FileStat(info.size, info.mtime_ns) if info.is_file else None


def is_folder(location: str) -> bool:
    return bool(_info(location).type == pyarrow.fs.FileType.Directory)


def list_infos(folder: str) -> list[pyarrow.fs.FileInfo]:
    """The files and folders directly in a folder, with their sizes and times; nothing if it does not exist."""
    return _call(folder, lambda fs, path: fs.get_file_info(pyarrow.fs.FileSelector(path, allow_not_found=True)))


def list_names(folder: str, *, empty_files: bool = True) -> Iterator[str]:
    """The names of the files and folders directly in a folder; nothing if it does not exist."""
    if is_remote(folder):
        yield from (info.base_name for info in list_infos(folder) if empty_files or info.size != 0)
    elif os.path.isdir(folder):
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if empty_files or entry.stat(follow_symlinks=False).st_size)


def open_file(location: str) -> pa.NativeFile:
    """Open for reading, with random access. On S3 that costs a HEAD, and each read a GET."""
    if is_remote(location):
        return _RemoteFile(_Object(location), "r")
    if _info(location).type == pyarrow.fs.FileType.Unknown:  # opening a pipe would wait for a writer, for ever
        raise NotAFileError(f"{location} is a pipe or a device, and no regular file")
    return _LOCAL.open_input_file(location)


def read_bytes(location: str) -> bytes:
    def read(fs: pyarrow.fs.FileSystem, path: str) -> bytes:
        with fs.open_input_file(path) if is_remote(location) else open_file(location) as file:
            return bytes(file.read())

    return _call(location, read)


def read_pieces(location: str, piece_bytes: int = 8 << 20) -> Iterator[bytes]:
    """A file of any size, in little memory."""
    with open_file(location) as file:
        for left in range(file.size(), 0, -piece_bytes):
            yield file.read(min(left, piece_bytes))


def write_bytes(location: str, data: bytes | memoryview | pa.Buffer, *, durable: bool = True) -> None:
    """Write a file whole or not at all. With ``durable`` it also outlasts a power cut."""

    def upload(fs: pyarrow.fs.FileSystem, path: str) -> None:
        if memoryview(data).nbytes > _ONE_REQUEST_BYTES:
            # An upload in parts must begin on opening. Failing to begin later, it stores an empty object.
            fs = _s3(_bucket(location), in_parts=True, process=os.getpid())
        with fs.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    if is_remote(location):
        _call(location, upload)
        return
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def move(source: str, target: str) -> None:
    """Rename a file. On an object store this is a copy and a delete."""
    if not is_remote(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
    tries = itertools.count()

    def rename(fs: pyarrow.fs.FileSystem, path: str) -> None:
        if not next(tries) or stat(source) or not stat(target):  # a try that failed late may have done it all
            fs.move(path, filesystem(target)[1])

    _call(source, rename)


def delete(location: str) -> None:
    """Delete a file if it exists."""
    with contextlib.suppress(FileNotFoundError):
        if is_remote(location):
            _call(location, lambda fs, path: fs.delete_file(path))
        else:
            os.unlink(location)


def delete_folder(folder: str) -> None:
    """Delete a folder and all in it, if it exists."""
    if is_remote(folder):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            _call(folder, lambda fs, path: fs.delete_dir(path))
    else:
        shutil.rmtree(folder, ignore_errors=True)


def cache_folder() -> Path:
    """This machine's folder for what can be made again. It holds copies of private data, so it is the user's alone."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ttsray"
    with contextlib.suppress(OSError):  # whoever writes there reports it, or does without a cache
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder
