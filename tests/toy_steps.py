"""A step whose inputs, outputs and place are settings, to build any graph from. It notes the rows that it is given."""

import uuid
import zlib
from pathlib import Path

from ttsray.steps import Audio, Column, Rejection, Step


def toy_value(salt, inputs):
    return zlib.crc32(repr([salt, *inputs]).encode())


class Toy(Step):
    makes: str
    reads: list[str] = []  # noqa: RUF012
    rate: int | None = None
    salt: int = 0
    rejects: int | None = None
    """The number of samples of a clip to reject."""
    log: str | None = None

    not_fingerprinted = ("log",)

    def inputs(self):
        return [*([Audio(self.rate)] if self.rate else []), *self.reads]

    def outputs(self):
        return [Column(self.makes, "int64")]

    def load(self, files, device):
        def run(batch):
            columns = [list(map(len, rows)) if name == "audio" else rows for name, rows in batch.items()]
            rows = list(zip(*columns, strict=True))
            if self.log:
                Path(self.log, f"{self.makes} {len(rows)} {uuid.uuid4().hex}").touch()
            unwanted = Rejection("unwanted", "by a toy")
            return {self.makes: [unwanted if row[0] == self.rejects else toy_value(self.salt, row) for row in rows]}

        return run


class DeviceToy(Toy):
    runs_on = "device"


class CpuToy(Toy):
    runs_on = "cpu"
