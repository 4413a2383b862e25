"""Coqui's VITS, from the printed config."""

import json
from pathlib import Path

from TTS.tts.models.vits import Vits

from tests.trainers.harness import Record, after, printed_commands, printed_under, run_module

TINY = {
    "epochs": 1,
    "batch_size": 3,
    "model_args": {
        "hidden_channels": 16,
        "hidden_channels_ffn_text_encoder": 32,
        "num_layers_text_encoder": 1,
        "num_layers_posterior_encoder": 1,
        "num_layers_flow": 1,
        "upsample_initial_channel_decoder": 32,
        "periods_multi_period_discriminator": [],
        "spec_segment_size": 8,
    },
}
record = Record()


@after(Vits, "get_data_loader")
def read_clips(model, loader):
    for index in range(len(loader.dataset)):
        item = loader.dataset[index]
        record.add_clip(item["wav_file"], item["raw_text"], item["wav"].numel() / model.config.audio.sample_rate)
    assert not model.tokenizer.not_found_characters


Path("vits.json").write_text(json.dumps(json.loads(printed_under("Save this as vits.json")) | TINY))
(arguments,) = printed_commands("python -m TTS.bin.train_tts")
run_module("TTS.bin.train_tts", arguments)
record.save()
