"""OmniVoice's two commands: the one that makes audio tokens, with a random codec, and its trainer."""

import json
import multiprocessing
import re
from pathlib import Path

import transformers
from omnivoice import OmniVoice, OmniVoiceConfig
from omnivoice.training.trainer import OmniTrainer

from tests.trainers.harness import Record, after, byte_tokenizer, printed_commands, run_module

LAYER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
STRIDES = [8, 5, 4, 2, 3]
FRAMES_A_SECOND = 25
EXTRACT, TRAIN = "omnivoice.scripts.extract_audio_tokens", "omnivoice.cli.train"


def write_codec(folder):
    acoustic = {"encoder_hidden_size": 2, "decoder_hidden_size": 32, "hidden_size": 16}
    config = transformers.HiggsAudioV2TokenizerConfig(
        target_bandwidths=[2],
        acoustic_model_config={"model_type": "dac", "downsampling_ratios": STRIDES, "upsampling_ratios": STRIDES}
        | acoustic,
        semantic_model_config={"model_type": "hubert", "conv_dim": [8] * 7, **LAYER},
    )
    transformers.HiggsAudioV2TokenizerModel(config).save_pretrained(folder)
    transformers.DacFeatureExtractor(sampling_rate=24_000, hop_length=config.hop_length).save_pretrained(folder)


def write_model(folder):
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens([f"<{number}>" for number in range(1025)])  # audio ids pass through the text's embedding too
    tokenizer.save_pretrained(folder)
    language_model = transformers.Qwen3Config(vocab_size=len(tokenizer), num_key_value_heads=2, head_dim=16, **LAYER)
    OmniVoice(OmniVoiceConfig(llm_config=language_model)).save_pretrained(folder)


def with_tiny_config(arguments):
    place = arguments.index("--train_config") + 1
    config = json.loads(Path(arguments[place]).read_text())
    tiny = {"init_from_checkpoint": "model", "steps": 3, "eval_steps": 3, "batch_tokens": 1024}
    Path("tiny.json").write_text(json.dumps(config | tiny))
    return [*arguments[:place], "tiny.json", *arguments[place + 1 :]]


def main():
    write_codec("codec")
    write_model("model")
    record = Record()

    @after(OmniTrainer, "__init__")
    def read_clips(trainer, _):
        for data in (trainer.train_dataloader.dataset, trainer.eval_dataloader.dataset):
            dropped_share, data.processor.drop_cond_ratio = data.processor.drop_cond_ratio, 0  # of texts, on purpose
            for number, sample in enumerate(sample for batch in data for sample in batch):
                prompt = trainer.tokenizer.decode(sample["input_ids"][0, ~sample["audio_mask"]])
                (text,) = re.findall(r"<\|text_start\|>(.*)<\|text_end\|>", prompt)
                record.add_clip((id(data), number), text, sample["audio_mask"].sum().item() / FRAMES_A_SECOND)
            data.processor.drop_cond_ratio = dropped_share

    for arguments in printed_commands(f"python -m {EXTRACT}"):
        run_module(EXTRACT, [*arguments, "--tokenizer_path", "codec", "--nj_per_gpu", 1, "--loader_workers", 0])
    multiprocessing.set_start_method(None, force=True)  # the first command changes it, which a shell would not pass on
    (arguments,) = printed_commands(f"python -m {TRAIN}")
    run_module(TRAIN, with_tiny_config(arguments))
    record.save()


if __name__ == "__main__":  # its workers are spawned
    main()
