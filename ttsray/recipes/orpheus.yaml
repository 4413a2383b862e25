# Fine-tuning Orpheus: SNAC's codes and Llama 3 text tokens, which the export joins into one sequence.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 120
speech:
  kind: snac
  model: hubertsiuzdak/snac_24khz
text:
  kind: orpheus
  model: hf://unsloth/orpheus-3b-0.1-ft/tokenizer.json
  name_speaker: true  # a row with a speaker becomes "speaker: text"
  clean: []
