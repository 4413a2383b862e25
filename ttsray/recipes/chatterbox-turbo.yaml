# Fine-tuning Chatterbox Turbo: the same columns, from its own weights and GPT-2 vocabulary.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speaker:
  kind: voice
  model: hf://ResembleAI/chatterbox-turbo/ve.safetensors
speech:
  kind: s3
  model: hf://ResembleAI/chatterbox-turbo/s3gen_meanflow.safetensors
  prompt_s: 3.0
  precision: fp32
text:
  kind: turbo
  model: hf://ResembleAI/chatterbox-turbo
  clean: [punctuation]  # the fine-tuning kit's; Turbo's own inference uses turbo_punctuation
limits:
  text_tokens: 254
  speech_tokens: 850
  reject_over: false
  reject_lost: false
