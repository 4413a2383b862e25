"""What holds for every step that takes audio, on every device."""

import contextlib
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.codec_models import tiny_mimi, tiny_qwen3, tiny_snac
from tests.speech_models import load, speech, tiny_wav2vec2
from ttsray.core.model_files import ModelFinder
from ttsray.nets.device import Device, float32_mode
from ttsray.steps.prosody.energy import Energy
from ttsray.steps.prosody.pitch import Fcpe
from ttsray.steps.speaker.voice import Voice
from ttsray.steps.speech.content import Content
from ttsray.steps.speech.mimi import Mimi
from ttsray.steps.speech.qwen3 import Qwen3
from ttsray.steps.speech.s3 import S3
from ttsray.steps.speech.snac import Snac
from ttsray.steps.speech.units import Units

NETWORKS = ["voice", "s3", "units", "content", "content-stable", "pitch", "mimi", "qwen3", "snac"]


@pytest.fixture(scope="module")
def parts(small_chatterbox_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tiny_wav2vec2(folder / "base")
    tiny_wav2vec2(folder / "stable", do_stable_layer_norm=True, feat_extract_norm="layer")
    np.save(folder / "codebook.npy", np.random.default_rng(0).normal(size=(50, 32)))
    return {
        "voice": Voice(model="resemblyzer", raise_to_db=-30),
        "s3": S3(model=str(small_chatterbox_models / "s3gen.safetensors")),
        "units": Units(model=str(folder / "base"), layer=1, codebook=str(folder / "codebook.npy")),
        "content": Content(model=str(folder / "base")),
        "content-stable": Content(model=str(folder / "stable")),
        "mimi": Mimi(model=str(tiny_mimi(folder / "mimi")), prompt_s=0.5),
        "qwen3": Qwen3(model=str(tiny_qwen3(folder / "qwen3"))),
        "snac": Snac(model=str(tiny_snac(folder / "snac"))),
        "pitch": Fcpe(),
        "energy": Energy(),
    }


def assert_same(found, expected):
    assert list(found) == list(expected)
    for column, rows in expected.items():
        assert [row.shape for row in found[column]] == [row.shape for row in rows]
        ours, theirs = np.concatenate(found[column], axis=None), np.concatenate(rows, axis=None)
        if theirs.dtype.kind == "i":
            assert (ours != theirs).sum() <= 1
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=5e-5)


@pytest.mark.parametrize("name", [*NETWORKS, "energy"])
def test_batched_equals_single(parts, name, each_path):
    part, rng = parts[name], np.random.default_rng(0)
    waves = speech(part.inputs()[0].min_samples, 16_000, 16_000, *rng.integers(2000, 60_000, 5))
    waves = [wave * np.float32(gain) for wave, gain in zip(waves, 10 ** rng.uniform(-3, 0, len(waves)), strict=True)]
    encoder = load(part)
    columns = {column.name: column for column in part.final_outputs(part.find_files(ModelFinder()))}
    together, alone = encoder(waves), [encoder([wave]) for wave in waves]
    assert_same(together, {column: [row[column][0] for row in alone] for column in columns})
    for name, column in columns.items():
        assert [column.conform(row).dtype for row in together[name]] == [row.dtype for row in together[name]]
    assert encoder([]) == {column: [] for column in columns}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_loudest_clip_allowed_leaves_its_neighbours_alone(parts, name, each_path):
    encoder, (first, middle, last) = load(parts[name]), speech(30_000, 20_000, 10_000)
    found = encoder([first, middle * np.float32(2**31), last])
    assert_same({column: rows[::2] for column, rows in found.items()}, encoder([first, last]))


class Operators(TorchDispatchMode):
    """Counts operators, and notes those that move data between devices or mix devices."""

    def __init__(self):
        super().__init__()
        self.calls, self.crossings = Counter(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.calls[str(func)] += 1
        tensors = [leaf for leaf in tree_leaves([args, kwargs, result]) if isinstance(leaf, torch.Tensor)]
        if len({tensor.device for tensor in tensors if tensor.ndim}) > 1:
            self.crossings.append(func)
        return result


@pytest.mark.parametrize("name", NETWORKS)
def test_a_batch_on_a_device_takes_one_transfer_each_way_and_no_more_operators_when_larger(parts, name, monkeypatch):
    """Meta tensors have no values, so any step that would wait for a GPU's result raises."""
    downloads = []

    def download(self, result):
        downloads.append(result.device.type)
        return torch.ones(result.shape, dtype=result.dtype)

    def lstm(self, windows):  # one cuDNN call on a GPU, and thousands of slow steps on the meta device
        assert windows.device == self.weight_ih_l0.device
        return None, (windows.new_empty(3, len(windows), 256), None)

    monkeypatch.setattr(Device, "download", download)
    monkeypatch.setattr(torch.nn.LSTM, "forward", lstm)
    encoder, rng, counts = load(parts[name], device="meta"), np.random.default_rng(0), []
    for clips in (8, 64):
        downloads.clear()
        with Operators() as operators:
            encoder(speech(*rng.integers(4000, 40_000, clips)))
        assert downloads == ["meta"]
        assert len(operators.crossings) == 1
        counts.append(operators.calls)
    assert counts[0] == counts[1]
    assert counts[0].total() > 20


@pytest.mark.parametrize("name", ["pitch", "snac"])
def test_batches_of_many_sizes_need_few_plans(parts, name, monkeypatch):
    """cuFFT and cuDNN stall the GPU to make a plan for each shape that they have not met."""
    shapes, counts = set(), []

    class Shapes(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "conv" in str(func) or "fft" in str(func):
                shapes.add(args[0].shape)
            return func(*args, **(kwargs or {}))

    monkeypatch.setattr(Device, "download", lambda self, result: torch.ones(result.shape, dtype=result.dtype))
    encoder = load(parts[name], device="meta")
    with Shapes():
        for frames in range(121, 126):
            encoder([np.zeros(frames * 2048, np.float32)])
            counts.append(len(shapes))
    assert 0 < counts[0] == counts[-1]


@pytest.mark.parametrize(
    ("name", "precision"), [("voice", None), ("s3", "fp32"), ("s3", "tf32"), ("content", None), ("mimi", None)]
)
def test_float32_is_exact_unless_asked_and_the_process_keeps_its_settings(parts, name, precision):
    switches = [torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn]
    seen = set()

    class Modes(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if any(word in str(func) for word in ("lstm", "rnn", "conv", "attention")):
                seen.update(switch.fp32_precision for switch in switches)
            return func(*args, **(kwargs or {}))

    encoder = load(parts[name].model_copy(update={"precision": precision} if precision else {}))
    encoder(speech(8000))
    for outside in (contextlib.nullcontext(), float32_mode("tf32")):
        with outside:
            before = [switch.fp32_precision for switch in switches]
            with Modes():
                encoder(speech(8000))
            assert [switch.fp32_precision for switch in switches] == before
    assert seen == {"tf32" if precision == "tf32" else "ieee"}


def test_checking_the_files_needs_no_torch(parts):
    script = (
        "import pickle, sys; from ttsray.core.model_files import ModelFinder\n"
        "for part in pickle.load(sys.stdin.buffer):\n"
        "    files = part.find_files(ModelFinder()); part.final_outputs(files); part.stored_facts(files)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(list(parts.values())), check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_equals_the_cpu(parts, name, monkeypatch):
    budget = Device.budget
    monkeypatch.setattr(
        Device, "budget", lambda self, on_cpu, most, bytes_each: budget(self, on_cpu, on_cpu, bytes_each)
    )
    waves = speech(4800, 45 * 16_000, *range(20_000, 160_000, 9000))  # several batches, so that transfers overlap
    assert_same(load(parts[name], device="cuda")(waves), load(parts[name])(waves))
