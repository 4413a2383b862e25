# Recordings to transcribed clips, as ttsray transcribe makes them. The result is a source for any other recipe.
audio:
  kind: speech
  min_duration_s: 2
  max_duration_s: 20
  language: null  # detected unless given
  speakers: null  # as many as are found, unless given
asr:
  kind: whisper
  model: auto  # chosen for the device
heard:
  kind: plausible
text:
  kind: match
words:  # or null, for no word times
  kind: words
  after_asr: true
speaker:
  kind: labels
quality:
  kind: dnsmos
