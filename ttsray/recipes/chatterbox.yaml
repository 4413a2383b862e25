# Fine-tuning Chatterbox: speaker embedding, S3 speech and prompt tokens, text tokens.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speaker:
  kind: voice
  model: hf://ResembleAI/chatterbox/ve.safetensors
speech:
  kind: s3
  model: hf://ResembleAI/chatterbox/s3gen.safetensors
  prompt_s: 3.0
  precision: fp32
text:
  kind: chatterbox
  model: hf://ResembleAI/chatterbox/tokenizer.json
  clean: [punctuation]
limits:
  text_tokens: 254
  speech_tokens: 850
  reject_over: false
  reject_lost: false
