import io
import pathlib
import random

import pytest
import torch

from ttsray.core.errors import Rejection
from ttsray.steps.speech.melvq import MelVq

CODES = [0, 8191, 7]


def parse(data, **settings):
    (codes,) = MelVq(**settings).load({}, "cpu")({"sidecar": [data]})["speech_tokens"]
    if isinstance(codes, Rejection):
        raise codes
    return codes


def file_of(value, **options):
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "value", [[CODES], CODES, torch.tensor(CODES), torch.tensor([CODES], dtype=torch.int16), [torch.tensor(CODES)]]
)
@pytest.mark.parametrize("zipped", [True, False])
def test_shapes(value, zipped):
    codes = parse(file_of(value, _use_new_zipfile_serialization=zipped))
    assert codes.tolist() == CODES and codes.dtype == "int32"


def test_each_branch_has_its_own_file():
    assert [step.inputs()[0].suffix for step in (MelVq(), MelVq(branch="v2"))] == [".melvq.pth", ".vq.pth"]
    assert parse(file_of(CODES), branch="v2").tolist() == CODES
    with pytest.raises(Rejection, match=r"the \.vq\.pth file has codes"):
        parse(file_of(CODES), branch="v2", vocab_size=1024)


def test_a_single_code():
    assert [parse(file_of(value)).tolist() for value in ([5], [[5]])] == [[5], [5]]


def looped():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "value",
    [
        *([], [[]], 5, None, "12", {"codes": CODES}, [CODES, CODES], [1.5], [True], [-1], [8192], [2**70]),
        *(torch.rand(3), torch.zeros(0, dtype=torch.int64), torch.tensor([1]).expand(2**40), pathlib.Path("x")),
        pytest.param(looped(), id="looped"),
    ],
)
def test_malformed(value):
    with pytest.raises(Rejection) as caught:
        parse(file_of(value))
    assert caught.value.reason == "codes_malformed"


def test_a_larger_codebook():
    assert parse(file_of([9999]), vocab_size=10_000).tolist() == [9999]


@pytest.mark.parametrize("value", [[CODES], torch.tensor(CODES)])
def test_damage_is_a_rejection(value):
    draw, whole, rejected = random.Random(0), file_of(value), 0
    for _ in range(400):
        data = bytearray(whole[: draw.choice([len(whole), len(whole), draw.randrange(1, len(whole))])])
        data[draw.randrange(min(len(data), draw.choice([250, 10_000])))] = draw.randrange(256)
        try:
            parse(bytes(data))
        except Rejection:
            rejected += 1
    assert rejected > 100
