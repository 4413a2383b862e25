"""Small training runs in the real frameworks, as their users write them. Each rank saves what it was given.

    python -m tests.train.frameworks.runs FOLDER

It trains on one process, then starts itself on two under torchrun, and then goes on from their checkpoints on one.

A run is named FRAMEWORK-KIND-PART. KIND is "cached" or "streamed", and PART is one of:

    whole          three epochs
    stopAT         until step AT, where it saves a checkpoint
    resumeAT       from that checkpoint, made on the same number of ranks
    resizeAT       from that checkpoint, made on the other number
"""

import gc
import itertools
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import accelerate
import lightning
import torch
import torch.distributed as dist
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

from tests.ports import free_port
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler, DistributedBucketSampler, SpeechDataset, SpeechLoader

EPOCHS = 3
MAX_TOKENS = 110
FOLDER = Path(sys.argv[1])
RANKS, RANK = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))


class Run:
    def __init__(self, framework, kind, part, at=None):
        self.name = f"{framework}-{kind}-{part}{at or ''}"
        self.stop_at = at if part == "stop" else None
        self.resumes = part in ("resume", "resize")
        saved_by = 3 - RANKS if part == "resize" else RANKS
        self.checkpoint = FOLDER / f"{framework}-{kind}-{at}-on-{saved_by}"
        self.steps, self.validations = [], []
        workers = 1 if kind == "cached" and part in ("stop", "resume") else 0  # a fork of all these packages is slow
        self.loader = SpeechLoader(open_data(kind), MAX_TOKENS, num_workers=workers)

    def note(self, epoch, batch):
        self.steps.append({"epoch": epoch, "ids": batch["id"], "prompts": batch["prompt_id"]})

    def save(self):
        record = {"steps": self.steps, "validations": self.validations}
        (FOLDER / f"{self.name}-{RANK}-of-{RANKS}.json").write_text(json.dumps(record))


def open_data(kind):
    columns = ["id", "speech_tokens", "speaker_emb"]
    return SpeechDataset(
        FOLDER / "data", columns=columns, prompt="other", cache_gb=2e-5 if kind == "streamed" else None
    )


def loss_of(model, batch):
    return model(batch["speaker_emb"] / 100).square().mean()


def with_ddp(run):
    model = torch.nn.Linear(8, 1)
    model = torch.nn.parallel.DistributedDataParallel(model) if RANKS > 1 else model
    if run.resumes:
        run.loader.load_state_dict(json.loads(run.checkpoint.read_text()))
    for epoch in range(run.loader.epoch, EPOCHS):
        for batch in run.loader:
            loss_of(model, batch).backward()
            run.note(epoch, batch)
            if len(run.steps) == run.stop_at:
                if RANK == 0:
                    run.checkpoint.write_text(json.dumps(run.loader.state_dict()))
                return


def with_accelerate(run, skip=0):
    accelerator = accelerate.Accelerator(cpu=True)
    model = torch.nn.Linear(8, 1)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), run.loader)
    if run.resumes:
        accelerator.load_state(run.checkpoint)
    active = accelerator.skip_first_batches(loader, skip) if skip else loader
    for epoch in range(loader.epoch, EPOCHS):
        for batch in active:
            accelerator.backward(loss_of(model, batch))
            optimizer.step()
            run.note(epoch, batch)
            if len(run.steps) == run.stop_at:
                accelerator.save_state(run.checkpoint)
                return
        active = loader


class Module(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.run, self.model = run, torch.nn.Linear(8, 1)

    def training_step(self, batch):
        self.run.note(self.current_epoch, batch)
        return loss_of(self.model, batch)

    def on_validation_start(self):
        self.run.validations.append({"epoch": self.current_epoch, "ids": []})

    def validation_step(self, batch):
        self.run.validations[-1]["ids"] += batch["id"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def lightning_trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", devices=RANKS, max_epochs=EPOCHS, **quiet | options)


def with_lightning(run):
    saving = {"enable_checkpointing": False}
    if run.stop_at:
        saver = ModelCheckpoint(run.checkpoint, "saved", every_n_train_steps=run.stop_at)
        saving = {"callbacks": [saver], "max_steps": run.stop_at}
    valid = SpeechLoader(open_data("cached"), 4 * MAX_TOKENS, shuffle=False)
    checkpoint = run.checkpoint / "saved.ckpt" if run.resumes else None
    lightning_trainer(**saving).fit(Module(run), run.loader, valid, ckpt_path=checkpoint)


class LoadingModule(Module):
    def train_dataloader(self):
        return SpeechLoader(open_data("cached"), MAX_TOKENS)


def with_lightning_defaults(run, **limit):
    """Its default checkpoint, which it writes on leaving an epoch, and a loader that the module makes."""
    trainer = lightning_trainer(
        default_root_dir=run.checkpoint,
        enable_checkpointing=not run.resumes,
        limit_val_batches=0,
        **{"max_steps": run.stop_at} if run.stop_at else limit,
    )
    checkpoint = next(run.checkpoint.glob("checkpoints/*.ckpt")) if run.resumes else None
    trainer.fit(LoadingModule(run), ckpt_path=checkpoint)


def with_fabric(run):
    fabric = lightning.Fabric(accelerator="cpu", devices=RANKS)
    fabric.launch()
    loader = fabric.setup_dataloaders(run.loader)
    if run.resumes:
        fabric.load(run.checkpoint, {"loader": loader})
    for epoch in range(run.loader.epoch, EPOCHS):
        for batch in loader:
            run.note(epoch, batch)
            if len(run.steps) == run.stop_at:
                fabric.save(run.checkpoint, {"loader": loader})
                return


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        return self.run.loader

    def compute_loss(self, model, inputs, **_):
        self.run.note(self.run.epoch, inputs)
        return loss_of(model, inputs)


class Stopper(transformers.TrainerCallback):
    def __init__(self, run):
        self.run = run

    def on_epoch_begin(self, args, state, control, **_):
        self.run.epoch = int(state.epoch or 0)

    def on_step_end(self, args, state, control, **_):
        control.should_save = control.should_training_stop = state.global_step == self.run.stop_at


def with_trainer(run):
    arguments = transformers.TrainingArguments(
        run.checkpoint, num_train_epochs=EPOCHS, use_cpu=True, disable_tqdm=True, save_strategy="no"
    )
    trainer = Trainer(torch.nn.Linear(8, 1), arguments, callbacks=[Stopper(run)])
    trainer.run = run
    trainer.train(resume_from_checkpoint=run.resumes)


FRAMEWORKS = {
    "ddp": with_ddp,
    "accelerate": with_accelerate,
    "lightning": with_lightning,
    "fabric": with_fabric,
    "trainer": with_trainer,
}
USES = [*itertools.product(FRAMEWORKS, ["cached", "streamed"]), ("lightning_defaults", "cached")]


def carry_out(framework, kind, part, at=None, suffix="", **options):
    run = Run(framework, kind, part, at)
    train = with_lightning_defaults if framework == "lightning_defaults" else FRAMEWORKS[framework]
    train(run, **options)
    run.name += suffix
    run.save()
    if RANKS > 1:
        dist.barrier()


def try_the_samplers():
    """What each framework says to a DataLoader with one of the samplers."""
    data, said = open_data("cached"), {}
    uses = FRAMEWORKS | {
        "lightning without its sampler": lambda run: lightning_trainer(
            use_distributed_sampler=False, enable_checkpointing=False, limit_val_batches=0
        ).fit(Module(run), run.loader)
    }
    for sampler in BucketSampler(data.lengths, MAX_TOKENS), DistributedBucketSampler(data, 2, [0, 99]):
        for framework in sorted(uses.keys() - {"ddp"}):
            run = Run("sampler", "cached", "whole")
            run.loader = DataLoader(data, batch_sampler=sampler, collate_fn=data.collate)
            run.loader.epoch = 0
            try:
                uses[framework](run)
                said[f"{framework}, {type(sampler).__name__}"] = "nothing"
            except UsageError as error:
                said[f"{framework}, {type(sampler).__name__}"] = str(error)
    (FOLDER / f"samplers-{RANK}-of-{RANKS}.json").write_text(json.dumps(said))


def see_the_device():
    """Accelerate is told to use torch's meta device, which stands for a GPU."""
    accelerator = accelerate.Accelerator(cpu=True)
    accelerate.PartialState().device = accelerator.state.device = torch.device("meta")
    loader = accelerator.prepare(SpeechLoader(open_data("cached"), MAX_TOKENS))
    batches = next(iter(loader)), next(iter(accelerator.skip_first_batches(loader, 2)))
    (FOLDER / "devices.json").write_text(json.dumps([batch["speaker_emb"].device.type for batch in batches]))


class Predictor(lightning.LightningModule):
    def predict_step(self, batch):
        return batch["id"]


def try_to_predict():
    loader = SpeechLoader(open_data("cached"), MAX_TOKENS)
    said = {"with an iterator": lightning_trainer().predict(Predictor(), iter(loader))}
    try:
        lightning_trainer().predict(Predictor(), loader)
    except UsageError as error:
        said["with the loader"] = str(error)
    (FOLDER / "predictions.json").write_text(json.dumps(said))


def train_and_stop(framework, kind):
    """Gives the steps of an epoch, and the steps at which it stopped."""
    steps = len(SpeechLoader(open_data(kind), MAX_TOKENS))
    stops = {"middle": steps + steps // 2, "end": 2 * steps}
    if RANK == 0:
        (FOLDER / f"stops-{kind}-{RANKS}.json").write_text(json.dumps(stops))
    carry_out(framework, kind, "whole")
    for at in stops.values():
        carry_out(framework, kind, "stop", at)
    return steps, stops.values()


def resize(framework, kind):
    for at in json.loads((FOLDER / f"stops-{kind}-{3 - RANKS}.json").read_text()).values():
        try:
            carry_out(framework, kind, "resize", at)
        except UsageError as error:
            record = FOLDER / f"{framework}-{kind}-resize{at}-{RANK}-of-{RANKS}.json"
            record.write_text(json.dumps({"said": str(error)}))


def on_two_ranks():
    dist.init_process_group("gloo")
    for framework, kind in USES:
        steps, stops = train_and_stop(framework, kind)
        for at in stops:
            carry_out(framework, kind, "resume", at)
            if framework == "accelerate":
                carry_out(framework, kind, "resume", at, "-skipping", skip=(at - 1) % steps + 1)
            if framework == "lightning_defaults":
                carry_out(framework, kind, "resume", at, "-with-max-steps", max_steps=EPOCHS * steps)
        resize(framework, kind)
    try_the_samplers()
    dist.destroy_process_group()


def on_one_rank():
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *torchrun, f"--master-port={free_port()}", "-m", __spec__.name, FOLDER]
    environment = dict(os.environ)  # the frameworks add to it
    for framework, kind in USES:
        train_and_stop(framework, kind)
    try_the_samplers()
    try_to_predict()
    subprocess.run(command, env=environment, check=True)
    for framework, kind in USES:
        resize(framework, kind)
    see_the_device()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    gc.freeze()  # or every collection goes through all that the frameworks have imported
    if RANKS > 1:
        on_two_ranks()
    else:
        on_one_rank()
