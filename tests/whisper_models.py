"""Tiny random Whisper models, in the layout of the transformers library."""

import json

import torch

END = 200  # The special tokens follow it in Whisper's order.
START, EN, DE, ZH, TRANSCRIBE, NO_SPEECH, NO_TIMESTAMPS = range(END + 1, END + 8)
LANGUAGE_TOKENS = {"en": EN, "de": DE, "zh": ZH}


def random_whisper(folder, multilingual, **changes):
    """Shaped like large-v3-turbo: 128 bands, half precision on disk, and fewer layers to decode than to encode."""
    import transformers

    sizes = {"d_model": 128, "encoder_ffn_dim": 512, "decoder_ffn_dim": 512, "encoder_layers": 2, "decoder_layers": 1}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "num_mel_bins": 128, "vocab_size": END + 20}
    tokens = {"decoder_start_token_id": START, "eos_token_id": END, "bos_token_id": END, "pad_token_id": END}
    torch.manual_seed(0)
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(**sizes | changes, **tokens, begin_suppress_tokens=None)
    )
    for tensor in model.model.state_dict().values():
        tensor += 0.1 * torch.randn_like(tensor)
    model.half().save_pretrained(folder)
    generation = tokens | {"no_timestamps_token_id": NO_TIMESTAMPS}
    if multilingual:
        generation |= {"lang_to_id": {f"<|{code}|>": token for code, token in LANGUAGE_TOKENS.items()}}
        generation |= {"task_to_id": {"transcribe": TRANSCRIBE}}
    (folder / "generation_config.json").write_text(json.dumps(generation))
    (folder / "vocab.json").write_text(json.dumps({f"Ġ{token}": token for token in range(END)}))
    return model.float().eval()
