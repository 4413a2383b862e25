# A codec language model: Mimi's codes, a speaker embedding, GPT-2 text tokens.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speaker:
  kind: voice
  model: resemblyzer
  raise_to_db: -30
speech:
  kind: mimi
  model: kyutai/mimi
  codebooks: 8  # from 1 to 32. Moshi uses 8, and Sesame's CSM 32
  prompt_s: null  # or the seconds of each clip's start to store as prompt_codes
text:
  kind: tokenizers
  model: hf://openai-community/gpt2/tokenizer.json
  clean: []
