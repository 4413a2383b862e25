"""What the speed benchmarks race. Each runs in a process of its own and ends its output with a line of JSON."""

import contextlib
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
WAV2VEC2 = "facebook/wav2vec2-base-960h"


def race(name: str, *, watch_memory: bool = False, checkout: Path | None = None, **arguments) -> dict:
    """The contender's figures, with `process_s` from its start to its end and, if asked, the peak of all processes.

    With `checkout`, the contender is that copy's.
    """
    import psutil

    began, peak = time.time(), 0
    command = [sys.executable, "-m", "benchmarks.contenders", name, json.dumps(arguments, default=str)]
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=checkout, env=environment) as process:
        while watch_memory and process.poll() is None:
            try:  # the proportional size, so that shared pages count once
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            except psutil.Error:
                continue
            time.sleep(0.5)
        output = process.communicate()[0]
    if process.returncode:
        raise SystemExit(f"{name} failed")
    figures = json.loads(output.splitlines()[-1]) | {"process_s": time.time() - began, "peak_bytes": peak}
    if "first_at" in figures:
        figures["first_s"] = figures.pop("first_at") - began
    print(name, arguments.get("recipe", ""), {k: round(v, 2) for k, v in figures.items()}, file=sys.stderr)
    return figures


def rows_of(corpus: str) -> list[tuple[Path, str]]:
    lines = Path(corpus, "metadata.csv").read_text("utf-8").splitlines()
    return [(Path(corpus, "wavs", line.split("|")[0] + ".wav"), line.split("|")[-1]) for line in lines]


class _Enough(Exception):
    pass


def prepare(source: str, stop_at_first_commit: bool = False, logical_gpu: bool = False, **options) -> dict:
    """`speed` is the steady state, in times real time: from the first commit to the last."""
    import ttsray
    from ttsray.run.progress import Progress
    from ttsray.run.ray import cluster

    commits = []

    def advance(self, clips, audio_s):
        commits.append((time.time(), audio_s))
        if stop_at_first_commit:
            raise _Enough

    pipelines = []  # each is one Ray Data job, and a run starts no other
    Progress.advance, Progress.begin = advance, lambda self, label, *_: pipelines.append(label)
    if logical_gpu:  # the run would find that torch cannot use it, and size the pool and its batches for CPUs
        from ttsray.run.ray import pool

        pool._try_a_gpu = lambda *_: ()
    try:
        with cluster.connect(num_gpus=1) if logical_gpu else contextlib.nullcontext():
            summary = ttsray.prepare(source, progress=False, **options)
        figures = {"audio_s": summary.audio_s, "rows": summary.rows_kept, "encoded": summary.rows_encoded}
    except _Enough:
        figures = {}
    if len(commits) > 1:
        figures["speed"] = sum(audio_s for _, audio_s in commits[1:]) / (commits[-1][0] - commits[0][0])
    figures["driver_bytes"] = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    figures["jobs"] = len(list(filter(None, pipelines)))
    figures["driver_cpu_s"] = time.process_time()
    return figures | ({"first_at": commits[0][0]} if commits else {})


def _steady(rows, work) -> dict:
    import soundfile

    work(*rows[0])
    began = time.perf_counter()
    for row in rows[1:]:
        work(*row)
    seconds = time.perf_counter() - began
    return {"speed": sum(soundfile.info(path).duration for path, _ in rows[1:]) / seconds}


def chatterbox_loop(corpus: str, models: str, out: str) -> dict:
    import torch

    from tests.answers.upstream import PerFileLoop

    loop = PerFileLoop(Path(models))
    Path(out).mkdir()
    return _steady(rows_of(corpus), lambda path, text: torch.save(loop.encode(path, text), f"{out}/{path.stem}.pt"))


def _voice_and_tokenizer(out: str):
    import tokenizers
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import save_file

    from tests.answers import upstream

    Path(out).mkdir()
    state = torch.load(upstream.package_folder("resemblyzer") / "pretrained.pt", "cpu", weights_only=True)
    weights = {name.replace("linear.", "proj."): value.clone() for name, value in state["model_state"].items()}
    save_file(weights, f"{out}/ve.safetensors")
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    return upstream.voice_encoder(Path(out, "ve.safetensors")), tokenizer


def mimi_loop(corpus: str, out: str, codes_alone: bool = False) -> dict:
    """Eight codebooks through transformers and, unless `codes_alone`, the recipe's other two columns."""
    import soundfile
    import torch
    import torchaudio

    from tests.answers import mimi, upstream

    model, (voice, tokenizer) = mimi.load(), _voice_and_tokenizer(out)

    def work(path, text):
        samples, rate = soundfile.read(path, dtype="float32")
        wave = torchaudio.functional.resample(torch.from_numpy(samples), rate, 24_000)
        values = [torch.from_numpy(mimi.encode(model, wave.numpy(), 8))]
        if not codes_alone:
            embedding = voice.embeds_from_wavs([upstream.read_audio(path).numpy()], upstream.RATE)[0]
            values += [torch.from_numpy(embedding), tokenizer.encode(text).ids]
        torch.save(values, f"{out}/{path.stem}.pt")

    return _steady(rows_of(corpus), work)


def units_loop(corpus: str, out: str) -> dict:
    """The same six layers through transformers, the same voice encoder, a codebook of the same size."""
    import torch
    import transformers

    from tests.answers import upstream

    voice, tokenizer = _voice_and_tokenizer(out)
    transformers.logging.set_verbosity_error()
    model = transformers.AutoModel.from_pretrained(WAV2VEC2, num_hidden_layers=6).eval()
    codebook = torch.randn(256, model.config.hidden_size)

    @torch.inference_mode()
    def work(path, text):
        wave = upstream.read_audio(path)
        units = torch.cdist(model(((wave - wave.mean()) / wave.std())[None]).last_hidden_state[0], codebook).argmin(1)
        embedding = torch.from_numpy(voice.embeds_from_wavs([wave.numpy()], upstream.RATE)[0])
        torch.save([units, embedding, tokenizer.encode(text).ids], f"{out}/{path.stem}.pt")

    return _steady(rows_of(corpus), work)


def rvc_loop(recordings: str, out: str) -> dict:
    from tests.answers.rvc_loop import PlainLoop

    loop = PlainLoop(WAV2VEC2)
    began = time.perf_counter()
    return {"speed": loop.run(sorted(Path(recordings).glob("*.wav")), Path(out)) / (time.perf_counter() - began)}


def _in_processes(processes: int, function, *arguments) -> dict:
    """Each process takes every nth clip. The clock runs from when all are ready until the last one ends."""
    context = multiprocessing.get_context("spawn")
    os.environ["OMP_NUM_THREADS"] = str(CORES // processes)
    with context.Manager() as manager, context.Pool(processes) as pool:
        ready = manager.Barrier(processes)
        results = pool.starmap(function, [(slice(i, None, processes), ready, *arguments) for i in range(processes)])
    return {"speed": sum(audio_s for audio_s, _ in results) / max(seconds for _, seconds in results)}


def _decode_share(share, ready, corpus, library, keep_memory):
    import functools

    import soundfile

    from ttsray.run.allocator import keep_freed_memory

    if keep_memory:
        keep_freed_memory()
    if library == "torchaudio":
        import torch
        import torchaudio

        resampler = functools.cache(lambda rate: torchaudio.transforms.Resample(rate, 16_000))

        def resample(samples, rate, _):
            return resampler(rate)(torch.from_numpy(samples))
    else:
        from ttsray.audio.resample import resample

    rows = rows_of(corpus)[share]
    ready.wait()
    began = time.perf_counter()
    samples = sum(len(resample(*soundfile.read(path, dtype="float32"), 16_000)) for path, _ in rows)
    return samples / 16_000, time.perf_counter() - began


def decode_loop(corpus: str, library: str, keep_memory: bool = False) -> dict:
    """With ``keep_memory`` it has the allocator's setting of ttsray's workers. Page faults cost some machines much."""
    return _in_processes(CORES, _decode_share, corpus, library, keep_memory)


def measuring(corpus: str) -> dict:
    """The audit's measures alone, on freshly decoded clips, in times real time on one core."""
    from ttsray.audio.decode import AudioRef, decode
    from ttsray.audio.measure import measure
    from ttsray.run.allocator import keep_freed_memory

    keep_freed_memory()  # as in a decoding task
    audio_s = seconds = 0.0
    for path, _ in rows_of(corpus):
        samples, rate = decode(AudioRef(str(path)))
        began = time.perf_counter()
        measure(samples, rate)
        seconds += time.perf_counter() - began
        audio_s += len(samples) / rate
    return {"speed": audio_s / seconds}


def _s3tokenizer_share(share, ready, corpus, models, batch, clips):
    import s3tokenizer
    import torch

    from tests.answers import upstream

    model = upstream.speech_tokenizer(Path(models, "s3gen.safetensors"))
    paths = sorted((path for path, _ in rows_of(corpus)[:clips]), key=os.path.getsize)[share]  # the least padding
    model.quantize(torch.zeros(1, 128, 400), torch.tensor([400]))
    ready.wait()
    began, samples = time.perf_counter(), 0
    for start in range(0, len(paths), batch):
        waves = [upstream.read_audio(path) for path in paths[start : start + batch]]
        model.quantize(*s3tokenizer.padding([s3tokenizer.log_mel_spectrogram(wave) for wave in waves]))
        samples += sum(map(len, waves))
    return samples / 16_000, time.perf_counter() - began


def s3tokenizer_batches(corpus: str, models: str, processes: int, batch: int, clips: int | None = None) -> dict:
    return _in_processes(processes, _s3tokenizer_share, corpus, models, batch, clips)


def _product_share(share, ready, library):
    import torch

    a, b = torch.randn(2048, 1280), torch.randn(5120, 1280)
    if library == "onednn":
        a, b = a.to_mkldnn(), b.to_mkldnn()
    torch.nn.functional.linear(a, b)
    ready.wait()
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < 3:
        torch.nn.functional.linear(a, b)
        count += 1
    return count * 2 * 2048 * 1280 * 5120, time.perf_counter() - began


def matrix_product(library: str) -> dict:
    """`speed` is in operations a second, with a process per core."""
    return _in_processes(CORES, _product_share, library)


class _ImportsTorch:
    def __init__(self):
        import torch  # noqa: F401

    def __call__(self, batch):
        return batch


def bare_ray(actor: bool) -> dict:
    from ttsray.run.noise import no_native_noise
    from ttsray.run.ray import cluster
    from ttsray.run.ray.executor import quiet_ray_data

    with cluster.connect(), quiet_ray_data(), no_native_noise():
        import ray.data

        rows = ray.data.range(1)
        if actor:
            rows = rows.map_batches(_ImportsTorch, compute=ray.data.ActorPoolStrategy(size=1), num_cpus=0)
        rows.take_all()
        return {"first_at": time.time()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
