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

_TIMEOUT_S = 5
_REST_S = 300
_RESTS_UNTIL: dict[str, float] = {}
"""By bucket, once botocore got no answer from it."""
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
    """The bytes and the object's size."""
    from botocore.exceptions import BotoCoreError, ClientError

    filesystem, path = storage.filesystem(location)
    bucket, _, key = path.partition("/")
    if time.monotonic() < _RESTS_UNTIL.get(bucket, 0):
        return None
    try:
        with _LOCK:
            client = _client(filesystem.region, storage.s3_endpoint(), os.getpid())
        answer = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={offset}-{offset + count - 1}")
        with answer["Body"]:
            size = int(answer["ContentRange"].rpartition("/")[2])
            return answer["Body"].read(), size
    except ClientError:
        return None
    except (BotoCoreError, KeyError, ValueError):  # the last two: a store that ignores ranges, an endpoint's spelling
        _RESTS_UNTIL[bucket] = time.monotonic() + _REST_S
        return None


@functools.cache
def _client(region: str, endpoint: str | None, process: int) -> Any:
    """It goes where pyarrow goes: to the same endpoint, past any proxy, and unsigned if there are no credentials."""
    import botocore.config
    import botocore.session

    session = botocore.session.get_session()
    config = botocore.config.Config(
        signature_version="s3v4" if session.get_credentials() else botocore.UNSIGNED,
        ignore_configured_endpoint_urls=True,
        proxies={},
        retries={"total_max_attempts": 1},
        connect_timeout=_TIMEOUT_S,
        read_timeout=_TIMEOUT_S,
        max_pool_connections=THREADS,
        parameter_validation=False,
        response_checksum_validation="when_required",  # an object's checksum is not that of a range
    )
    return session.create_client("s3", region, endpoint_url=endpoint, config=config)
