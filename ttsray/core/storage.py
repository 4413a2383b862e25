"""Files by *location*: a local path or an ``s3://`` URI, as a plain string."""

import functools
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.fs

from ttsray.core.errors import UsageError

TEMPORARY_SUFFIX = ".partial"


class FileStat(NamedTuple):
    size: int
    mtime_ns: int


def is_remote(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    location = os.fspath(location)
    return location.rstrip("/") if is_remote(location) else os.path.abspath(os.path.expanduser(location))


def filesystem(location: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """The file system that holds a location, and the path within it."""
    if not is_remote(location):
        return pyarrow.fs.LocalFileSystem(), location
    scheme, path = location.split("://", 1)
    if scheme != "s3":
        raise UsageError(f"{location} cannot be opened: use a local path or an s3:// URI.")
    return _s3(path.split("/", 1)[0]), path


@functools.cache
def _s3(bucket: str) -> pyarrow.fs.FileSystem:
    # The client asks the cloud's metadata address for credentials unless told not to. Only cluster nodes may.
    if "RAY_ADDRESS" not in os.environ and "RAY_JOB_ID" not in os.environ:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    # pyarrow reads the endpoint from the environment only when it builds a file system from a URI.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else pyarrow.fs.resolve_s3_region(bucket))
    return pyarrow.fs.S3FileSystem(region=region, endpoint_override=endpoint, allow_delayed_open=True)


def stat(location: str) -> FileStat | None:
    """Size and modification time, or None where there is no regular file."""
    fs, path = filesystem(location)
    info = fs.get_file_info(path)
    return FileStat(info.size, info.mtime_ns) if info.is_file else None


def is_folder(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.get_file_info(path).type == pyarrow.fs.FileType.Directory)


def list_names(folder: str, *, empty_files: bool = True) -> Iterator[str]:
    """The names of the files and folders directly in a folder; nothing if it does not exist."""
    if is_remote(folder):
        fs, path = filesystem(folder)
        infos = fs.get_file_info(pyarrow.fs.FileSelector(path, allow_not_found=True))
        yield from (info.base_name for info in infos if empty_files or info.size != 0)
    elif os.path.isdir(folder):
        with os.scandir(folder) as entries:
            yield from (entry.name for entry in entries if empty_files or entry.stat(follow_symlinks=False).st_size)


def open_file(location: str) -> pa.NativeFile:
    """Open for reading, with random access."""
    fs, path = filesystem(location)
    return fs.open_input_file(path)


def read_bytes(location: str) -> bytes:
    with open_file(location) as file:
        return bytes(file.read())


def write_bytes(location: str, data: bytes | memoryview | pa.Buffer, *, durable: bool = True) -> None:
    """Write a file whole or not at all. With ``durable`` it also outlasts a power cut."""
    if is_remote(location):
        fs, path = filesystem(location)
        with fs.open_output_stream(path, compression=None) as stream:
            stream.write(data)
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
    fs, path = filesystem(source)
    if not is_remote(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
    fs.move(path, filesystem(target)[1])


def delete(location: str) -> None:
    """Delete a file if it exists."""
    if not is_remote(location):
        Path(location).unlink(missing_ok=True)
    elif stat(location):
        fs, path = filesystem(location)
        fs.delete_file(path)


def delete_folder(folder: str) -> None:
    """Delete a folder and all in it, if it exists."""
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif is_folder(folder):
        fs, path = filesystem(folder)
        fs.delete_dir(path)


def cache_folder() -> Path:
    """This machine's folder for what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ttsray"
