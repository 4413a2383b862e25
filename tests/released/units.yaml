# Your own model: k-means units over wav2vec2, a speaker embedding, GPT-2 text tokens.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speaker:
  kind: voice
  model: resemblyzer
  raise_to_db: -30
speech:
  kind: units
  model: facebook/wav2vec2-base-960h
  layer: 6
  size: 256
  codebook: null  # fitted on the corpus unless given
  fit_s: 180
  seed: 0
  prompt_s: 3.0
text:
  kind: tokenizers
  model: hf://openai-community/gpt2/tokenizer.json
  clean: []
