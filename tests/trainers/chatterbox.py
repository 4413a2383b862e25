"""Chatterbox's own T3 model on the exported ``.pt`` files. The loop is ours, since the package has no trainer."""

import functools
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence

from tests.answers.upstream import chatterbox_model
from tests.trainers.harness import Record, printed_under

T3, T3Cond = (chatterbox_model("t3.t3", name) for name in ("T3", "T3Cond"))
WIDTH, BATCH_SIZE, TOKENS_A_SECOND, IGNORED = 32, 8, 25, -100


def tiny_t3():
    from chatterbox.models.t3.llama_configs import LLAMA_520M_CONFIG_DICT
    from chatterbox.models.t3.modules import cond_enc

    LLAMA_520M_CONFIG_DICT.update(hidden_size=WIDTH, intermediate_size=WIDTH, num_hidden_layers=1, head_dim=2)
    cond_enc.Perceiver = functools.partial(cond_enc.Perceiver, pre_attention_query_size=WIDTH, embedding_dim=WIDTH)
    return T3()


def between(start, tokens, stop):
    return torch.tensor([start, *tokens.tolist(), stop])


def loss_of(model, clips):
    """Of each next speech token. ``T3.loss`` itself gives ``cross_entropy`` its axes in the wrong order."""
    hp = model.hp
    texts = [between(hp.start_text_token, clip["text_tokens"], hp.stop_text_token) for clip in clips]
    speech = [pad(clip["speech_tokens"].long(), (1, 0), value=hp.start_speech_token) for clip in clips]
    voice = T3Cond(
        speaker_emb=torch.stack([clip["speaker_emb"] for clip in clips]),
        cond_prompt_speech_tokens=torch.stack([clip["prompt_tokens"].long() for clip in clips]),
        emotion_adv=torch.full([len(clips)], 0.5),
    )
    logits = model(
        t3_cond=voice,
        text_tokens=pad_sequence(texts, batch_first=True),
        text_token_lens=torch.tensor([len(text) for text in texts]),
        speech_tokens=pad_sequence(speech, batch_first=True),
        speech_token_lens=torch.tensor([len(tokens) for tokens in speech]),
        training=True,
    ).speech_logits
    targets = pad_sequence(speech, batch_first=True, padding_value=IGNORED)
    return cross_entropy(logits[:, :-1].mT, targets[:, 1:], ignore_index=IGNORED)


record, settings = Record(), {}
exec(printed_under("In src/config.py"), settings)
clips = [torch.load(path, weights_only=True) for path in sorted(Path(settings["preprocessed_dir"]).glob("*.pt"))]
model = tiny_t3()
optimizer = torch.optim.AdamW(model.parameters())
for start in range(0, len(clips), BATCH_SIZE):
    optimizer.zero_grad()
    loss_of(model, clips[start : start + BATCH_SIZE]).backward()
    optimizer.step()

tokenizer = Tokenizer.from_file("models/tokenizer.json")
for number, clip in enumerate(clips):
    assert clip["speech_tokens"][-1] == model.hp.stop_speech_token
    text = "".join(map(tokenizer.id_to_token, clip["text_tokens"].tolist())).replace("[SPACE]", " ")
    record.add_clip(number, text, (len(clip["speech_tokens"]) - 1) / TOKENS_A_SECOND)
record.save()
