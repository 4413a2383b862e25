"""Read an object on S3 with no HEAD before the first GET. pyarrow always sends one, which doubles a clip's requests.

botocore's GET is only a short cut. Whenever it fails, ``storage`` does the read, so pyarrow alone backs off and names
faults, and a store that only pyarrow can reach is still read.
"""

import functools
import os
import threading
import time
from typing import Any

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.threads import THREADS

_TIMEOUT_S = 10
_REST_S = 60
_RESTS_UNTIL: dict[str, float] = {}
"""By bucket, once botocore has failed in a way that the next object would repeat."""
_PASSING_STATUSES = (404, 408, 416, 429, 500, 502, 503, 504)  # a missing or an empty object, or a busy store
_LOCK = threading.Lock()


class RangedObject:
    """The first request fetches up to ``first_bytes``, and learns the size. Raises ``OSError``."""

    def __init__(self, location: str, first_bytes: int) -> None:
        self._location = location
        self._start, self._size = _get(location, 0, first_bytes) or (b"", int(self._file.size()))

    @functools.cached_property
    def _file(self) -> pa.NativeFile:
        return storage.open_file(self._location)

    def size(self) -> int:
        return self._size

    def read_at(self, count: int, offset: int) -> bytes:
        if offset + count <= len(self._start):
            return self._start[offset : offset + count]
        answer = _get(self._location, offset, count)
        return answer[0] if answer else bytes(self._file.read_at(count, offset))

    def close(self) -> None:
        self._start = b""


def _get(location: str, offset: int, count: int) -> tuple[bytes, int] | None:
    """The bytes and the object's size, or None if pyarrow is to do the read."""
    from botocore.exceptions import ClientError

    filesystem, path = storage.filesystem(location)
    bucket, _, key = path.partition("/")
    if time.monotonic() < _RESTS_UNTIL.get(bucket, 0):
        return None
    try:
        with _LOCK:
            client = _client(filesystem.region, storage.s3_endpoint(), os.getpid())
        if client is None:
            return None
        answer = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={offset}-{offset + count - 1}")
        with answer["Body"]:
            size = int(answer["ContentRange"].rpartition("/")[2])
            return answer["Body"].read(), size
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] not in _PASSING_STATUSES:
            _rest(bucket)
    except Exception:  # noqa: BLE001  Sources of credentials and urllib3 raise errors of any class.
        _rest(bucket)
    return None


def _rest(bucket: str) -> None:
    """Afterwards a new client looks for credentials again."""
    _RESTS_UNTIL[bucket] = time.monotonic() + _REST_S
    _client.cache_clear()


@functools.cache
def _client(region: str, endpoint: str | None, process: int) -> Any:
    """It goes where pyarrow goes: to the same endpoint, past any proxy, and unsigned if there are no credentials.

    None if only an AWS profile names an endpoint, which pyarrow may not follow.
    """
    import botocore.config
    import botocore.session

    storage.bar_metadata_address()
    session = botocore.session.get_session()
    if not endpoint and {"endpoint_url", "services"} & session.get_scoped_config().keys():
        return None
    config = botocore.config.Config(
        signature_version="s3v4" if session.get_credentials() else botocore.UNSIGNED,
        s3={"addressing_style": "path" if endpoint else "auto", "use_accelerate_endpoint": False},
        proxies={},
        retries={"total_max_attempts": 1},
        connect_timeout=_TIMEOUT_S,
        read_timeout=_TIMEOUT_S,
        max_pool_connections=THREADS,
        parameter_validation=False,
        response_checksum_validation="when_required",  # an object's checksum is not that of a range
    )
    return session.create_client("s3", region, endpoint_url=endpoint, config=config)
