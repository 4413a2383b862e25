# The public interface of the release 818972a, as that release's own code listed it. Nothing here may change.
calls:
  ttsray:prepare: [sources, out, recipe=None, models=None (keyword), settings=() (keyword), pt=None (keyword), format=None
      (keyword), columns=None (keyword), audio_root=None (keyword), replace_prefix=() (keyword), encoding='utf-8' (keyword),
    address=None (keyword), device='auto' (keyword), actors=None (keyword), gpus_per_actor=1 (keyword), shard_mb=32 (keyword),
    allow_shrink=False (keyword), max_rejected=None (keyword), dry_run=False (keyword), progress=True (keyword)]
  ttsray.text.stored:dataset_encoder: [out]
  ttsray.train:BucketSampler: [lengths, max_tokens=None, batch_size=None (keyword), num_replicas=None (keyword), rank=None
      (keyword), seed=0 (keyword), shuffle=True (keyword)]
  ttsray.train:BucketSampler.set_epoch: [epoch]
  ttsray.train:BucketSampler.state_dict: [steps_done]
  ttsray.train:BucketSampler.load_state_dict: [state]
  ttsray.train:CLVPCollator: []
  ttsray.train:ChatterboxCollator: [turbo=False (keyword), conditioning_dropout=0.0 (keyword), max_text_len=256 (keyword),
    max_speech_len=850 (keyword)]
  ttsray.train:DistributedBucketSampler: [dataset, batch_size, boundaries, num_replicas=None, rank=None, shuffle=True]
  ttsray.train:DistributedBucketSampler.set_epoch: [epoch]
  ttsray.train:LUTConditioner: [n_bins, tokenizer_path, dim, output_dim=None]
  ttsray.train:LUTConditioner.from_dataset: [out, dim, tokenize=None]
  ttsray.train:LUTConditioner.prepare: [text]
  ttsray.train:LUTConditioner.forward: [inputs]
  ttsray.train:RVCCollator: [return_ids=False]
  ttsray.train:RVCDataset: [source, pitch=None (keyword), energy=None (keyword), sample_rate=None (keyword), where=() (keyword),
    without_flags=() (keyword), split=None (keyword), valid_fraction=0.02 (keyword), split_by='clip' (keyword), cache_dir=None
      (keyword)]
  ttsray.train:SpeechDataset: [out, columns=None (keyword), prompt='own' (keyword), one_speaker=False (keyword), seed=0
      (keyword), where=() (keyword), without_flags=() (keyword), split=None (keyword), valid_fraction=0.02 (keyword), split_by='clip'
      (keyword), cache_dir=None (keyword)]
  ttsray.train:SpeechDataset.set_epoch: [epoch]
summary: [rows_in, rows_kept, rows_rejected, rows_encoded, audio_s, elapsed_s, rejected_by_reason, recordings_in, recordings_kept,
  recordings_rejected]
options:
  demo: []
  check: [--recipe, --rows, --models, --set, --format, --columns, --audio-root, --replace-prefix, --encoding]
  prepare: [--out, --recipe, --models, --set, --pt, --shard-mb, --json, --format, --columns, --audio-root, --replace-prefix,
    --encoding, --address, --device, --actors, --gpus-per-actor, --dry-run, --allow-shrink, --max-rejected]
  train-tokenizer: [--out, --kind, --vocab-size, --model-type, --preset, --extend, --text, --clean, --recipe, --set, --format,
    --columns, --audio-root, --replace-prefix, --encoding]
  export: [--layout, --to, --models, --where, --without-flags, --split, --valid-fraction, --split-by]
  report: []
  verify: []
  recipes: []
layouts: [chatterbox, ttts, rvc, applio]
settings:
  clips: [min_duration_s, max_duration_s]
  slices: [sample_rate, high_pass, normalize, silence_db, clip_s, overlap_s, min_duration_s, max_recording_s]
  voice: [model, raise_to_db]
  ids: []
  s3: [model, prompt_s, precision, batch_tokens]
  units: [seed, fit_s, model, layer, size, codebook, prompt_s]
  content: [model, features, normalize]
  melvq: [vocab_size]
  fcpe: [threshold]
  rms: []
  chatterbox: [clean, model]
  turbo: [clean, model]
  tokenizers: [clean, model, match_special_tokens, add_special_tokens]
  voice_bpe: [clean, model]
  sentencepiece: [clean, model, vocab_size]
fingerprints:
  chatterbox: {audio: 059464715ab28376bcb3261b, speaker: 562d804af9a4abc9b66d37e0, speech: 6a107f2304f05e8a47e774c6, text: d74cc37f10d14c550ed1894b}
  chatterbox-turbo: {audio: 059464715ab28376bcb3261b, speaker: 562d804af9a4abc9b66d37e0, speech: 6a107f2304f05e8a47e774c6,
    text: ce7a873e28cfb88aa8652f83}
  rvc: {audio: 7f4a78a44b66cf6e397f2759, speaker: cf40c5c5470fe6e2e18c538f, speech: d0ef1812791b4beea6878292, pitch: ee25012a6f33a82efd0668f9}
  ttts: {audio: 059464715ab28376bcb3261b, speech: c5816595afab45729e16e191, text: d5beb2743cc39826cda8314c}
  units: {audio: 059464715ab28376bcb3261b, speaker: 311b3d8d1089077d52208655, speech: b4cb239a0199e3404e757786, text: 4a20bb1a83325703f9dfe4c6}

