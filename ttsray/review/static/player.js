// Playing a card or a sample: an element with a `clip`, a `.wave` and a `.play`.
// Its audio is fetched as it nears the screen, so that it can be drawn, and plays at once.

import { $ } from "./dom.js?token={token}";
import { draw, fetchSound } from "./waveform.js?token={token}";

const audio = new Audio();
const loaded = new Map(); // element: a promise of its blob's address, or of null
let playing = null;
let following = []; // what plays after it
let requests = new AbortController();

const nearby = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
  { rootMargin: "500px" },
);

function load(holder) {
  if (!holder.clip.has_sound) return null;
  if (!loaded.has(holder)) loaded.set(holder, fetchAndDraw(holder));
  return loaded.get(holder);
}

async function fetchAndDraw(holder) {
  const [canvas, note] = [$("canvas", holder), $(".wave p", holder)];
  try {
    const { bytes, samples, seconds } = await fetchSound({ id: holder.clip.id }, requests.signal);
    const isCutOff = seconds < holder.clip.end_s - holder.clip.start_s - 1;
    note.textContent = isCutOff ? `Only the first ${Math.round(seconds)} s.` : "";
    canvas.hidden = false;
    draw(canvas, samples);
    return URL.createObjectURL(new Blob([bytes], { type: "audio/wav" }));
  } catch (error) {
    canvas.hidden = true;
    note.textContent = error.message;
    loaded.delete(holder); // the next try asks again
    return null;
  }
}

function unload(holder) {
  loaded.get(holder)?.then((source) => source && URL.revokeObjectURL(source));
  loaded.delete(holder);
}

function show() {
  if (!playing) return;
  $(".played", playing).style.width = `${(100 * audio.currentTime) / audio.duration || 0}%`;
  $(".play", playing).textContent = audio.paused ? "Play" : "Pause";
  if (!audio.paused) requestAnimationFrame(show);
}
audio.onplay = audio.onpause = show;
audio.onended = () => following.length && play(following);

export function stop() {
  audio.pause();
  audio.currentTime = 0;
  show();
  playing = null;
}

// One after the other. `from` is a share of the first one's length.
export async function play([holder, ...later], from = 0) {
  stop();
  playing = holder;
  following = later;
  const source = await load(holder);
  if (!source || playing !== holder) return;
  audio.src = source;
  audio.onloadedmetadata = () => from && (audio.currentTime = from * audio.duration);
  await start();
}

// Moving on interrupts the start, and that is no fault.
const start = () =>
  audio.play().catch((error) => {
    if (playing && error.name !== "AbortError") $(".wave p", playing).textContent = error.message;
  });

export function toggle(holders) {
  const isOwn = holders.includes(playing);
  if (isOwn && !audio.paused) audio.pause();
  else if (isOwn && audio.currentTime && !audio.ended) start();
  else play(holders);
}

// For an element that is new, or whose clip has other ends now.
export function watch(holder) {
  forget(holder);
  nearby.observe(holder);
}

export function forget(holder) {
  if (playing === holder) stop();
  nearby.unobserve(holder);
  unload(holder);
}

export function forgetAll() {
  stop();
  requests.abort();
  requests = new AbortController();
  nearby.disconnect();
  [...loaded.keys()].forEach(unload);
}
