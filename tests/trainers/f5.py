"""F5-TTS's fine-tuning command, from a random checkpoint with the pretrained vocabulary's size."""

import shutil
import subprocess
import sys
from pathlib import Path

import f5_tts
from f5_tts.model import CFM, DiT
from f5_tts.model.dataset import CustomDataset
from f5_tts.model.utils import list_str_to_idx
from f5_tts.train import finetune_cli
from safetensors.torch import save_file

from tests.trainers.harness import Record, after, printed_commands, printed_under

TINY = {"dim": 32, "depth": 1, "heads": 2, "dim_head": 16, "text_dim": 16, "conv_layers": 1}
PACKAGE = Path(f5_tts.__path__[0])
TOKENS = (PACKAGE / "infer/examples/vocab.txt").read_text().splitlines()


def tiny_dit(**options):
    return DiT(**options | TINY)


def write_checkpoint(path):
    model = CFM(transformer=tiny_dit(ff_mult=2, text_num_embeds=len(TOKENS), mel_dim=100))
    state = finetune_cli.Trainer(model, 1, 0, logger=None).ema_model.state_dict()
    save_file(state, path)


shutil.rmtree(PACKAGE / "../../ckpts", ignore_errors=True)  # it would resume the last check's training
write_checkpoint("tiny.safetensors")
finetune_cli.DiT = tiny_dit
record = Record()


@after(CustomDataset, "__init__")
def read_clips(data, _):
    numbers = {token: number for number, token in enumerate(TOKENS)}
    for index in range(len(data)):
        item = data[index]
        text = "".join(TOKENS[number] for number in list_str_to_idx([item["text"]], numbers)[0])
        record.add_clip(index, text, item["mel_spec"].shape[-1] * data.hop_length / data.target_sample_rate)


subprocess.run(["bash", "-ec", printed_under("Link the export")], check=True)
(arguments,) = printed_commands("f5-tts_finetune-cli")
assert "--finetune" in arguments
sys.argv[1:] = [*arguments, "--pretrain", "tiny.safetensors", "--epochs", "1"]
finetune_cli.main()
record.save()
