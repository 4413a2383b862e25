"""GPUs that do not work. torch's and Ray's answers are faked, with the words of their real errors."""

import types

import pyarrow as pa
import pytest
import torch

from ttsray import TtsrayError, UsageError
from ttsray.nets.device import Device
from ttsray.recipes.load import load_recipe
from ttsray.recipes.node import Node
from ttsray.recipes.section import Section
from ttsray.run import gpu, loaded
from ttsray.run.choices import with_choices
from ttsray.run.pool import PoolRequest
from ttsray.run.ray import pool, tasks
from ttsray.run.worksheet import Worksheet
from ttsray.steps import Column
from ttsray.steps.recognition.whisper import CPU_MODEL, GPU_MODEL

NO_KERNELS = RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with…")
OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 11020).\nPlease update…")
FULL = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
CUDNN_9 = "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_{}_ALLOCATION_FAILED"


class FakeWorkers:
    on_cluster, writes = False, True

    def __init__(self):
        self.notices, self.tasks = [], []
        self.notice, self.start = self.notices.append, lambda: None

    def map(self, function, items, spread, **resources):
        self.tasks.append(resources)
        return map(function, items)


def raising(error):
    def function(*args, **kwargs):
        raise error

    return function


@pytest.fixture
def workers(monkeypatch):
    """Of a machine with 32 cores, and a GPU that torch counts."""
    import ray

    has = {"CPU": 32, "GPU": 1, "memory": 128e9}
    monkeypatch.setattr(ray, "cluster_resources", lambda: has)
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": has}])
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "set_num_threads", lambda threads: None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return FakeWorkers()


@pytest.mark.parametrize(
    ("error", "words"), [(NO_KERNELS, "no kernels for this GPU"), (OLD_DRIVER, "too old"), (FULL, "--gpus-per-actor")]
)
def test_a_gpu_that_torch_cannot_use_gives_every_core_and_one_warning_at_once(workers, monkeypatch, error, words):
    monkeypatch.setattr(torch, "ones", raising(error))
    chosen = pool.choose_pool(PoolRequest(), workers, 1 << 30)
    assert (chosen.size, chosen.gpus) == (32, 0)
    assert pool.choose_pool(PoolRequest(actors=1), workers, 1 << 30).threads == 32
    ((task,), (notice,)) = workers.tasks, workers.notices
    device, (note,) = chosen.enter_device()
    assert task["num_gpus"] == 1 and device == "cpu"
    assert "will run on the CPU" in notice and words in notice and words in note and "\n" not in notice
    with pytest.raises(UsageError, match=words):
        pool.choose_pool(PoolRequest("cuda"), workers, 1 << 30)


def test_each_actor_tries_its_own_gpu(workers, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    chosen, demanded = (pool.choose_pool(PoolRequest(device), workers, 1 << 30) for device in ("auto", "cuda"))
    assert (chosen.size, chosen.gpus, chosen.enter_device(), workers.notices) == (1, 1, ("cuda", []), [])
    assert pool.choose_pool(PoolRequest("cpu"), workers, 1 << 30).enter_device() == ("cpu", [])
    monkeypatch.setattr(torch, "ones", raising(NO_KERNELS))
    device, (note,) = chosen.enter_device()
    assert device == "cpu" and "one actor ran its models on the CPU" in note
    with pytest.raises(UsageError, match="torch cannot use"):
        demanded.enter_device()


def test_an_actor_with_a_quarter_of_a_gpu_makes_batches_a_quarter_as_large(workers, monkeypatch):
    shares = [1.0]
    monkeypatch.setattr(gpu, "problem", lambda: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: object())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (16 << 30, 16 << 30))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", shares.append)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda device: shares[-1])
    budgets = []
    for share in (1, 0.25):
        device, _ = pool.choose_pool(PoolRequest(gpus_per_actor=share), workers, 1 << 30).enter_device()
        budgets.append(Device(device).budget(on_cpu=1, most=10_000, bytes_each=1 << 20))
    assert budgets == [4096, 1024]


def test_batches_stay_smaller_once_one_has_run_out_of_memory():
    def forward(batch):
        if len(batch) > 4:
            raise FULL
        return torch.tensor(batch)

    device = Device("cpu")
    with pytest.raises(torch.OutOfMemoryError):
        device.map(forward, [1] * 20, budget=8)
    assert [rows.tolist() for rows in device.map(forward, [1] * 20, budget=8)] == [[n] for n in range(20)]


def test_the_wait_for_a_node_ends(ray_session, monkeypatch):
    monkeypatch.setattr(tasks, "_WAIT_NOTICE_S", 0.01)
    monkeypatch.setattr(tasks, "NODE_WAIT_S", 0.02)
    with pytest.raises(TtsrayError, match="No node with a GPU joined"):
        tasks.wait_for("GPU", lambda notice: None)


def chosen_whisper(workers):
    return with_choices(load_recipe("transcribe"), {}, PoolRequest(), workers).sections["asr"].settings["model"]


@pytest.mark.parametrize(("works", "model"), [(True, GPU_MODEL), (False, CPU_MODEL)])
def test_on_a_cluster_the_size_of_whisper_is_chosen_after_the_gpu_is_tried(workers, monkeypatch, works, model):
    monkeypatch.setattr(torch, "ones", (lambda size, device: torch.zeros(size)) if works else raising(NO_KERNELS))
    monkeypatch.setattr(pool.private, "autoscaler_ceiling", dict)
    workers.on_cluster = True
    assert chosen_whisper(workers) == model
    assert pool.choose_pool(PoolRequest(), workers, 1 << 30).gpus == works
    assert len(workers.tasks) == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU may work")
def test_a_gpu_that_torch_only_counts_gets_the_whisper_for_cpus(workers):
    assert chosen_whisper(workers) == CPU_MODEL


def test_the_probe_agrees_with_this_machine():
    assert (gpu.problem() is None) == torch.cuda.is_available()


def node_with(load=None):
    section = Section("speech", "s3")
    vars(section)["part"] = types.SimpleNamespace(load=load)
    return Node(section, (), ("n",), (Column("x", "int64"),), "device")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (FULL, "GPU's memory.*--gpus-per-actor"),
        (RuntimeError(CUDNN_9.format("DEVICE")), "GPU's memory"),
        (RuntimeError(CUDNN_9.format("HOST")), "machine's memory.*--actors"),
        (MemoryError(), "machine's memory"),
        (NO_KERNELS, "no kernels.*--device cpu"),
    ],
)
def test_a_model_that_cannot_load_gets_a_sentence(error, message):
    with pytest.raises(TtsrayError, match=rf"\A.*{message}.*\Z"):
        loaded.load(node_with(raising(error)), "cuda")


def test_a_missing_kernel_gets_a_sentence_and_a_bug_its_traceback():
    sheet = Worksheet(pa.table({"id": ["a"], "n": [0]}))
    with pytest.raises(TtsrayError, match=r"\A.*no kernels.*\Z"):
        sheet.run(node_with(), raising(NO_KERNELS), [0])
    with pytest.raises(TtsrayError, match="Traceback"):
        sheet.run(node_with(), raising(RuntimeError("shapes differ")), [0])


@pytest.mark.parametrize("text", [CUDNN_9.format("DEVICE"), CUDNN_9.format("HOST"), "CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_library_that_is_out_of_memory_halves_the_batch(text):
    def run(batch):
        if len(batch["n"]) > 1:
            raise RuntimeError(text)
        return {"x": batch["n"]}

    sheet = Worksheet(pa.table({"id": list("abc"), "n": range(3)}))
    sheet.run(node_with(), run, range(3))
    assert sheet.kept()["x"].to_pylist() == [0, 1, 2]
