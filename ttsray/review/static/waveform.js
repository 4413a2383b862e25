// Fetching a clip's samples, and drawing them.

import { address } from "./server.js?token={token}";

const WAV_HEADER_BYTES = 44;
const WAV_RATE_AT = 24;

export async function fetchSound(query, signal) {
  const response = await fetch(address("audio", query), { signal });
  if (!response.ok) throw new Error(await response.text());
  const bytes = await response.arrayBuffer();
  const samples = new Int16Array(bytes, WAV_HEADER_BYTES);
  const rate = new DataView(bytes).getUint32(WAV_RATE_AT, true);
  return { bytes, samples, rate, seconds: samples.length / rate };
}

// To the sound's own peak, unless that would make silence look like sound.
export function draw(canvas, samples, barPixels = 4) {
  canvas.width = Math.max(2 * canvas.clientWidth, 1);
  const peaks = new Float32Array(Math.ceil(canvas.width / barPixels));
  for (let at = 0; at < samples.length; at++) {
    const bar = Math.floor((at * peaks.length) / samples.length);
    peaks[bar] = Math.max(peaks[bar], Math.abs(samples[at]));
  }
  const pen = canvas.getContext("2d");
  const scale = canvas.height / Math.max(300, ...peaks);
  pen.fillStyle = getComputedStyle(canvas).color;
  peaks.forEach((peak, bar) => {
    const height = Math.max(peak * scale, 2);
    pen.fillRect(barPixels * bar, (canvas.height - height) / 2, Math.max(barPixels - 1, 2), height);
  });
}
