# Voice conversion with RVC or Applio: sliced recordings, content features and pitch. Needs no transcripts.
audio:
  kind: slices
  trainer: rvc  # refuses rates and lengths that RVC and Applio cannot use
  sample_rate: 40000
  high_pass: true
  normalize: true
  silence_db: -42
  clip_s: 3.7
  overlap_s: 0.3
  min_duration_s: 0.76
  max_recording_s: 21600
speaker:
  kind: ids
speech:
  kind: content
  model: lengyue233/content-vec-best
  features: v2
pitch:
  kind: fcpe
  threshold: 0.006
energy: null  # or {kind: rms}
