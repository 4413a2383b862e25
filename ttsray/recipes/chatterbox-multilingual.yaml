# Fine-tuning Chatterbox Multilingual: the same columns, with each text tagged and spelled for its language.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speaker:
  kind: voice
  model: hf://ResembleAI/chatterbox/ve.pt
speech:
  kind: s3
  model: hf://ResembleAI/chatterbox/s3gen.pt
  prompt_s: 3.0
  precision: fp32
text:
  kind: chatterbox_multilingual
  model: hf://ResembleAI/chatterbox/grapheme_mtl_merged_expanded_v1.json
  cangjie: hf://ResembleAI/chatterbox/Cangjie5_TC.json
  language: null  # for the rows that name none, such as fr
  without_helper: []  # languages to encode as Chatterbox does when their helper package is missing
  clean: [multilingual_punctuation]
limits:
  text_tokens: 254
  speech_tokens: 850
  reject_over: false
  reject_lost: false
