# The built-in recipes' fingerprints, as each release's own code gave them. Nothing here may change.
818972a:
  chatterbox:
    audio: 059464715ab28376bcb3261b
    speaker: 562d804af9a4abc9b66d37e0
    speech: 6a107f2304f05e8a47e774c6
    text: d74cc37f10d14c550ed1894b
  chatterbox-turbo:
    audio: 059464715ab28376bcb3261b
    speaker: 562d804af9a4abc9b66d37e0
    speech: 6a107f2304f05e8a47e774c6
    text: ce7a873e28cfb88aa8652f83
  rvc:
    audio: 7f4a78a44b66cf6e397f2759
    speaker: cf40c5c5470fe6e2e18c538f
    speech: d0ef1812791b4beea6878292
    pitch: ee25012a6f33a82efd0668f9
  ttts:
    audio: 059464715ab28376bcb3261b
    speech: c5816595afab45729e16e191
    text: d5beb2743cc39826cda8314c
  units:
    audio: 059464715ab28376bcb3261b
    speaker: 311b3d8d1089077d52208655
    speech: b4cb239a0199e3404e757786
    text: 4a20bb1a83325703f9dfe4c6
bed3f8d:
  chatterbox:
    audio: 059464715ab28376bcb3261b
    speaker: 562d804af9a4abc9b66d37e0
    speech: 6a107f2304f05e8a47e774c6
    text: d74cc37f10d14c550ed1894b
  chatterbox-multilingual:
    audio: 059464715ab28376bcb3261b
    speaker: 562d804af9a4abc9b66d37e0
    speech: 6a107f2304f05e8a47e774c6
    text: 0dc978e4d33fbbb57cc8cb28
  chatterbox-turbo:
    audio: 059464715ab28376bcb3261b
    speaker: 562d804af9a4abc9b66d37e0
    speech: 6a107f2304f05e8a47e774c6
    text: ce7a873e28cfb88aa8652f83
  clips:
    audio: 059464715ab28376bcb3261b
    text: d4f6406abc795b97cdc01edf
  mimi:
    audio: 059464715ab28376bcb3261b
    speaker: 311b3d8d1089077d52208655
    speech: 1b7754fd365952ef85fc33b2
    text: 4a20bb1a83325703f9dfe4c6
  orpheus:
    audio: 059464715ab28376bcb3261b
    speech: 7f55c93cc07202790bb696d8
    text: 569723f5c06e66e18429e953
  qwen3-tts:
    audio: 059464715ab28376bcb3261b
    speech: a519bacb208161f8a6748f32
  rvc:
    audio: 7f4a78a44b66cf6e397f2759
    pitch: ee25012a6f33a82efd0668f9
    speaker: cf40c5c5470fe6e2e18c538f
    speech: d0ef1812791b4beea6878292
  transcribe:
    audio: b8105cf2ec19d3c246a72aed
    asr: e9830826ee530f3e9329ce4f
    heard: 72540fbfd77e1538c9ff9eb6
    text: 061e34c0f442a75b89974fd7
    speaker: ebc0c54e4043bc4ceeec549b
  ttts:
    audio: 059464715ab28376bcb3261b
    speech: c5816595afab45729e16e191
    text: d5beb2743cc39826cda8314c
  units:
    audio: 059464715ab28376bcb3261b
    speaker: 311b3d8d1089077d52208655
    speech: b4cb239a0199e3404e757786
    text: 4a20bb1a83325703f9dfe4c6
