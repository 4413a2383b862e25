// Playing exact stretches of one sound, which an <audio> element cannot stop at.

const GAP_S = 0.35;

let context = null;
let sources = [];
let frame = null;

export function bufferOf({ samples, rate }) {
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
  buffer.copyToChannel(
    Float32Array.from(samples, (sample) => sample / 32768),
    0,
  );
  return buffer;
}

export const isPlaying = () => sources.length > 0;

export function stop() {
  cancelAnimationFrame(frame);
  sources.forEach((source) => source.stop());
  sources = [];
}

// Each stretch is [from, to] in seconds, and a gap follows it. `show` gets the place that is heard, or null at the end.
export function play(buffer, stretches, show) {
  stop();
  context ??= new AudioContext();
  const timed = [];
  let at = context.currentTime;
  for (const [from, to] of stretches.filter(([from, to]) => to > from)) {
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.start(at, from, to - from);
    sources.push(source);
    timed.push({ at, from, to });
    at += to - from + GAP_S;
  }
  const follow = () => {
    const now = context.currentTime;
    const heard = timed.findLast((stretch) => stretch.at <= now);
    if (!heard || now >= at - GAP_S) {
      stop();
      return show(null);
    }
    show(Math.min(heard.from + now - heard.at, heard.to));
    frame = requestAnimationFrame(follow);
  };
  follow();
}
