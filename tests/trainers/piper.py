"""Piper's ``fit`` command."""

import types

import monotonic_alignment_search
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP
from piper.phonemize_espeak import EspeakPhonemizer
from piper.train import vits
from piper.train.vits.dataset import VitsDataModule
from piper.train.vits.models import MultiPeriodDiscriminator
from piper.train.vits.mos import MosPredictor

from tests.trainers.harness import Record, after, printed_commands, run_module

TINY = {
    "model.hidden_channels": 16,
    "model.inter_channels": 16,
    "model.filter_channels": 32,
    "model.n_layers": 1,
    "model.upsample_initial_channel": 32,
    "model.segment_size": 1024,
    "data.batch_size": 1,
    "trainer.limit_train_batches": 3,
    "trainer.max_epochs": 1,
}


def maximum_path(scores, mask):
    """For the kernel that only Piper's checkout has. It is the same search, with text and frames the other way."""
    return monotonic_alignment_search.maximum_path(scores.mT.contiguous(), mask.mT.contiguous()).mT


vits.monotonic_align = types.SimpleNamespace(maximum_path=maximum_path)
MosPredictor.score = lambda *_: 1.0  # its model is a download
record = Record()


@after(MultiPeriodDiscriminator, "__init__")
def keep_the_smallest(model, _):
    """No option sizes them, and the others are most of the model."""
    model.discriminators = model.discriminators[:1]


@after(VitsDataModule, "setup")
def read_clips(data, _):
    phonemizer = EspeakPhonemizer()
    for number, item in enumerate(data.train_dataset.dataset):
        phonemes = {phoneme for sentence in phonemizer.phonemize(data.espeak_voice, item.text) for phoneme in sentence}
        assert phonemes <= DEFAULT_PHONEME_ID_MAP.keys(), f"Piper drops a phoneme of {item.text!r}"
        record.add_clip(number, item.text, item.audio_norm.numel() / data.sample_rate)


(arguments,) = printed_commands("python -m piper.train")
run_module("piper.train", [*arguments, *(f"--{key}={value}" for key, value in TINY.items())])
record.save()
