audio: {kind: slices, sample_rate: 32000}
speaker: {kind: ids}
energy: {kind: rms}
