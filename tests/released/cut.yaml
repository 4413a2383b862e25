energy: {kind: rms}
