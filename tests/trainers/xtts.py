"""The fine-tuning function of Coqui's XTTS, which finds stand-ins where it would put its downloads."""

import functools
from importlib.resources import files
from pathlib import Path

import torch
from tokenizers import Tokenizer
from TTS.demos.xtts_ft_demo.utils import gpt_train
from TTS.tts.layers.xtts.trainer import gpt_trainer

from tests.trainers.harness import Record, after, printed_under

DOWNLOADS = Path("xtts/run/training/XTTS_v2.0_original_model_files")


def write_standins():
    """No weights, so the models stay random. The vocabulary is that of Tortoise, which XTTS grew from."""
    DOWNLOADS.mkdir(parents=True)
    tokenizer = Tokenizer.from_file(str(files("TTS") / "tts/utils/assets/tortoise/tokenizer.json"))
    tokenizer.add_special_tokens(["[START]", "[en]"])
    tokenizer.save(str(DOWNLOADS / "vocab.json"))
    torch.save({"model": {}}, DOWNLOADS / "model.pth")
    torch.save({}, DOWNLOADS / "dvae.pth")
    torch.save(torch.ones(80), DOWNLOADS / "mel_stats.pth")


def with_sizes(build, **sizes):
    return lambda **options: build(**options | sizes)


write_standins()
gpt_train.GPTArgs = functools.partial(gpt_train.GPTArgs, gpt_layers=1, gpt_n_model_channels=32, gpt_n_heads=2)
gpt_train.GPTTrainerConfig = with_sizes(gpt_train.GPTTrainerConfig, epochs=1, num_loader_workers=0)
gpt_trainer.DiscreteVAE = with_sizes(gpt_trainer.DiscreteVAE, codebook_dim=16, hidden_dim=16)
record = Record()


@after(gpt_trainer.GPTTrainer, "get_data_loader")
def read_clips(_, loader):
    """Its loader draws at random, and puts another clip in the place of any that fails here."""
    data = loader.dataset
    for sample in data.samples if data.is_eval else data.samples["en"]:
        tokens, path, wave, *_ = data.load_item(sample)
        if len(tokens) <= data.max_text_len and wave.numel() <= data.max_wav_len:
            record.add_clip(path, data.tokenizer.decode(tokens).removeprefix("[en]"), wave.numel() / data.sample_rate)


exec(printed_under("Train with this Python script"))
record.save()
