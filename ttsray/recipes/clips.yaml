# Checked clips and their transcripts, to export for Piper, XTTS, F5-TTS and others. No model, no download.
audio:
  kind: clips
  min_duration_s: 0.1
  max_duration_s: 600
text:  # or null, for audio that has no transcripts
  kind: plain
  clean: []
