# Fine-tuning Qwen3-TTS: the 16 codebooks of its 12 Hz tokenizer. Its trainer tokenizes the text itself.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speech:
  kind: qwen3
  model: Qwen/Qwen3-TTS-Tokenizer-12Hz
