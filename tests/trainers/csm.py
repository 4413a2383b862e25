"""Sesame's CSM in transformers, with its own processor and ``Trainer``, on the printed ``audiofolder``."""

import re

import datasets
import transformers

from tests.trainers.harness import PRINTED, Record, byte_tokenizer

RATE = 24_000
LAYER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
CODEBOOKS = 4
MIMI = {"model_type": "mimi", "num_filters": 2, "num_quantizers": CODEBOOKS, "upsample_groups": 32}
CODE_SIZES = {"codebook_dim": 16, "vector_quantization_hidden_dimension": 16}

record = Record()
tokenizer = byte_tokenizer(pad_token="<|end|>", extra_special_tokens=["<|AUDIO|>", "<|audio_eos|>"])
processor = transformers.CsmProcessor(transformers.EncodecFeatureExtractor(sampling_rate=RATE), tokenizer)
config = transformers.CsmConfig(
    **LAYER,
    **HEADS,
    num_codebooks=CODEBOOKS,
    text_vocab_size=len(tokenizer),
    pad_token_id=tokenizer.pad_token_id,
    bos_token_id=None,
    audio_token_id=processor.audio_token_id,
    audio_eos_token_id=processor.audio_eos_token_id,
    depth_decoder_config=LAYER | HEADS | {"num_codebooks": CODEBOOKS, "backbone_hidden_size": LAYER["hidden_size"]},
    codec_config=LAYER | HEADS | MIMI | CODE_SIZES,
)


def collate(rows):
    texts = [f"[{row['speaker_id']}]{row['text']}<|end|><|AUDIO|><|audio_eos|>" for row in rows]
    sounds = [row["audio"].get_all_samples() for row in rows]
    assert {sound.sample_rate for sound in sounds} == {RATE}
    batch = processor(texts, [sound.data[0].numpy() for sound in sounds], output_labels=True)
    for row, ids, samples in zip(rows, batch["input_ids"], batch["input_values_cutoffs"], strict=True):
        text = tokenizer.decode(ids, skip_special_tokens=True).partition("]")[2]
        record.add_clip(row["id"], text, samples.item() / RATE)
    return batch


(call,) = re.findall(r"datasets\.load_dataset\(.*\)", PRINTED.read_text())
sides = eval(call, {"datasets": datasets})
trainer = transformers.Trainer(
    transformers.CsmForConditionalGeneration(config),
    transformers.TrainingArguments("csm", num_train_epochs=1, remove_unused_columns=False, prediction_loss_only=True),
    data_collator=collate,
    train_dataset=sides["train"],
    eval_dataset=sides["validation"],
)
trainer.train()
trainer.evaluate()
record.save()
