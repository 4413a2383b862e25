"""Train a small text-to-token model on a prepared dataset, with DDP under Ray Train.

Run it again with the same RUN to go on from the last checkpoint, on any number of workers.
"""

import argparse
import ipaddress
import json
import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from torch import nn

from ttsray import TtsrayError, UsageError, connect
from ttsray.train import LUTConditioner, SpeechDataset, SpeechLoader

Batch = dict[str, Any]


class TextToTokens(nn.Module):
    """A causal transformer over the speaker, the text and then the speech.

    A frame of several codebooks is embedded as the sum of its codes, and they are predicted side by side.
    """

    def __init__(self, text: LUTConditioner, num_tokens: int, speaker_dim: int | None, codebooks: int = 1) -> None:
        super().__init__()
        self.text = text
        self.speaker = nn.Linear(speaker_dim, text.dim) if speaker_dim else None
        self.start_id = num_tokens
        self.speech = nn.Embedding(codebooks * (num_tokens + 1), text.dim)
        layer = nn.TransformerEncoderLayer(text.dim, 4, 4 * text.dim, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(text.dim), enable_nested_tensor=False)
        self.head = nn.Linear(text.dim, codebooks * num_tokens)

    def forward(self, batch: Batch) -> torch.Tensor:
        """The cross-entropy, averaged over the codebooks and summed over the real frames."""
        name = speech_column(batch)
        real = batch[f"{name}_mask"]
        targets = batch[name].view(len(real), -1, real.shape[1]).transpose(1, 2)
        codebooks = targets.shape[2]
        text, text_real = self.text(batch)
        previous = nn.functional.pad(targets.masked_fill(~real[..., None], 0), (0, 0, 1, -1), value=self.start_id)
        speech = self.speech(previous + torch.arange(codebooks, device=real.device) * (self.start_id + 1)).sum(2)
        voice = self.speaker(batch["speaker_emb"])[:, None] if self.speaker else torch.zeros_like(text[:, :1])
        inputs = torch.cat([voice, add_positions(text), add_positions(speech / codebooks**0.5)], dim=1)
        padding = ~torch.cat([torch.ones_like(real[:, :1]), text_real, real], dim=1)
        future = padding.new_ones(inputs.shape[1], inputs.shape[1]).triu(1)
        hidden = self.layers(inputs, mask=future, src_key_padding_mask=padding)[:, -targets.shape[1] :]
        scores = self.head(hidden[real]).view(-1, self.start_id)
        return nn.functional.cross_entropy(scores, targets[real].flatten(), reduction="sum") / codebooks


def speech_column(names: Collection[str]) -> str:
    """A codec's ``[codebooks, frames]``, or else one token a frame."""
    return "speech_codes" if "speech_codes" in names else "speech_tokens"


def add_positions(inputs: torch.Tensor) -> torch.Tensor:
    _, length, dim = inputs.shape
    angles = torch.arange(length)[:, None] * 1e-4 ** torch.linspace(0, 1, dim // 2)
    return inputs + torch.cat([angles.sin(), angles.cos()], dim=1).to(inputs)


def train_worker(config: dict[str, Any]) -> None:
    args = argparse.Namespace(**config)
    torch.manual_seed(0)
    has_speaker = "speaker_emb" in args.columns
    data = SpeechDataset(
        args.out, columns=args.columns, prompt="other" if has_speaker else "own", cache_gb=args.cache_gb
    )
    loader = SpeechLoader(data, max_tokens=args.max_tokens, num_workers=args.loader_workers)

    device = ray.train.torch.get_device()
    speaker_dim = len(data[0]["speaker_emb"]) if has_speaker else None
    text = LUTConditioner.from_dataset(args.out, dim=64)
    speech = speech_column(args.columns)
    codebooks = len(torch.atleast_2d(data[0][speech]))
    model = TextToTokens(text, data.info.vocab_sizes[speech], speaker_dim, codebooks).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    step = 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"), map_location=device, weights_only=True)
        loader.load_state_dict(saved["sampler"])
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    if args.max_steps and step >= args.max_steps:
        return
    parallel_model = ray.train.torch.prepare_model(model)

    log: list[dict[str, Any]] = []

    def save() -> None:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
        save_checkpoint(state | {"sampler": loader.state_dict()}, log)
        log.clear()

    while loader.epoch < args.epochs and step != args.max_steps:
        for batch in loader:
            loss = take_step(parallel_model, optimizer, batch, device)
            step += 1
            log.append({"step": step, "epoch": loader.epoch, "loss": loss, "ids": batch["id"]})
            if step % args.checkpoint_every == 0:
                save()
            if step == args.max_steps:
                break
    if log:
        save()


def take_step(model: nn.Module, optimizer: torch.optim.Optimizer, batch: Batch, device: torch.device) -> float:
    batch = {name: value.to(device) for name, value in batch.items() if isinstance(value, torch.Tensor)}
    loss = model(batch)
    # Ranks hold different numbers of tokens. Dividing by the step's total gives every token the same weight.
    totals = torch.stack([loss.detach(), batch[f"{speech_column(batch)}_lengths"].sum()])
    dist.all_reduce(totals)
    optimizer.zero_grad()
    (loss * dist.get_world_size() / totals[1]).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return float(totals[0] / totals[1])


def save_checkpoint(state: dict[str, Any], log: list[dict[str, Any]]) -> None:
    """``steps.json`` lists, for each rank, the steps since the checkpoint before: their loss and their ids."""
    logs: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(logs, log)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = None
        if dist.get_rank() == 0:
            torch.save(state, Path(folder, "state.pt"))
            Path(folder, "steps.json").write_text(json.dumps(logs))
            checkpoint = ray.train.Checkpoint.from_directory(folder)
        ray.train.report({name: log[-1][name] for name in ("step", "epoch", "loss")}, checkpoint)


class LoopbackBackend(Backend):
    """For a Ray on one machine. Torch's usual meeting point listens on every interface; a file does not."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        def join(path: str) -> None:
            interface = "lo0" if sys.platform == "darwin" else "lo"
            os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
            context = ray.train.get_context()
            rank, size = context.get_world_rank(), context.get_world_size()
            dist.init_process_group(
                backend_config.backend, store=dist.FileStore(path, size), rank=rank, world_size=size
            )

        self.folder = tempfile.TemporaryDirectory()
        worker_group.execute(join, os.path.join(self.folder.name, "store"))

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        self.folder.cleanup()


@dataclass
class LoopbackConfig(ray.train.torch.TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return LoopbackBackend


def worker_config(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments and the columns to read. Data that cannot be trained on is refused before Ray starts."""
    ids = SpeechDataset(args.out, columns=["id"], cache_gb=args.cache_gb)
    stored = ids.stored_columns
    if "text_tokens" not in stored or speech_column(stored) not in stored:
        raise UsageError(
            f"{args.out} needs text_tokens, and speech_tokens or speech_codes. Use a recipe that makes them."
        )
    SpeechLoader(ids, args.max_tokens)  # refuses a budget that is too small
    columns = [name for name in ("id", "text_tokens", speech_column(stored), "speaker_emb") if name in stored]
    return vars(args) | {"columns": columns}


def train(args: argparse.Namespace) -> ray.train.Result:
    config = worker_config(args)
    parent, _, name = args.run.rpartition("/")
    with connect():
        local = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
        gpu = "GPU" in ray.cluster_resources() if args.gpu is None else args.gpu
        unit = "GPU" if gpu else "CPU"
        available = int(ray.cluster_resources().get(unit, 0))
        workers = args.workers or max(1, available if gpu else min(available, 2))
        if local and workers > available:
            raise UsageError(f"{workers} workers need a {unit} each, and this machine has {available}.")
        trainer = ray.train.torch.TorchTrainer(
            train_worker,
            train_loop_config=config,
            torch_config=(LoopbackConfig if local else ray.train.torch.TorchConfig)(backend="nccl" if gpu else "gloo"),
            scaling_config=ray.train.ScalingConfig(num_workers=workers, use_gpu=gpu),
            run_config=ray.train.RunConfig(
                name=name, storage_path=parent or "/", checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2)
            ),
        )
        try:
            return trainer.fit()
        except ray.train.WorkerGroupError as error:
            # A worker may find a mistake of the user's, such as a checkpoint that was made on other data.
            raise next((one for one in error.worker_failures.values() if isinstance(one, TtsrayError)), error) from None


def parse_arguments(argv: Sequence[str] | None = None) -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    def absolute(location: str) -> str:
        return location.rstrip("/") if "://" in location else os.path.abspath(os.path.expanduser(location))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=absolute, help="a dataset made with a token recipe")
    parser.add_argument("--run", required=True, type=absolute, help="the folder or s3:// URI for checkpoints")
    parser.add_argument("--workers", type=positive, help="processes (default: one per GPU, or 2 without)")
    parser.add_argument("--gpu", action=argparse.BooleanOptionalAction, help="default: if Ray has a GPU now")
    parser.add_argument("--epochs", type=positive, default=10, help="default: 10")
    parser.add_argument("--max-steps", type=positive, help="stop once the run has taken this many steps in all")
    parser.add_argument("--max-tokens", type=positive, default=2000, help="speech frames per batch (default: 2000)")
    parser.add_argument("--checkpoint-every", type=positive, default=500, help="in steps (default: 500)")
    parser.add_argument("--loader-workers", type=int, default=0, help="DataLoader workers per process (default: 0)")
    parser.add_argument("--cache-gb", type=float, help="stream the dataset within this much disk on each node")
    return parser.parse_args(argv)


def main() -> None:
    try:
        result = train(parse_arguments())
    except TtsrayError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    print("Step {step}, in epoch {epoch}: loss {loss:.3f}.".format(**result.metrics))
    print(f"Checkpoint: {result.checkpoint.path}")


if __name__ == "__main__":
    main()
