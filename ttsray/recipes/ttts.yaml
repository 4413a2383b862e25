# Training ttts on Mandarin: pinyin, a voice BPE, and the mel codes that lie beside the audio.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
speech:
  kind: melvq
  vocab_size: 8192
  branch: master  # of ttts: master wrote .melvq.pth, and v2 .vq.pth
text:
  kind: voice_bpe
  model: null  # ttts's gpt_tts_tokenizer.json, or a file from ttsray train-tokenizer
  clean: [pinyin]
limits:
  text_tokens: 400
  speech_tokens: 600
  reject_over: false
  reject_lost: false
