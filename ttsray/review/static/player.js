// Each card's audio is fetched as it nears the screen, so that it can be drawn, and plays at once.
"use strict";

const token = new URLSearchParams(location.search).get("token");
const address = (path, query = {}) => `${path}?${new URLSearchParams({ token, ...query })}`;

const player = (() => {
  const WAV_HEADER_BYTES = 44;
  const audio = new Audio();
  const loaded = new Map(); // card: a promise of its blob's address, or of null
  let playing = null;
  let requests = new AbortController();

  const nearby = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
    { rootMargin: "500px" },
  );

  function load(card) {
    if (!loaded.has(card)) loaded.set(card, fetchAudio(card));
    return loaded.get(card);
  }

  async function fetchAudio(card) {
    const [canvas, note] = card.querySelectorAll("canvas, .wave p");
    try {
      const response = await fetch(address("audio", { id: card.clip.id }), { signal: requests.signal });
      if (!response.ok) throw new Error(await response.text());
      const bytes = await response.arrayBuffer();
      const samples = new Int16Array(bytes, WAV_HEADER_BYTES);
      const seconds = samples.length / new DataView(bytes).getUint32(24, true);
      note.textContent = seconds < card.clip.duration_s - 1 ? `Only the first ${Math.round(seconds)} s.` : "";
      canvas.hidden = false;
      draw(canvas, samples);
      return URL.createObjectURL(new Blob([bytes], { type: "audio/wav" }));
    } catch (error) {
      canvas.hidden = true;
      note.textContent = error.message;
      loaded.delete(card); // the next try asks again
      return null;
    }
  }

  // To the clip's own peak, unless that would make silence look like sound.
  function draw(canvas, samples) {
    canvas.width = Math.max(2 * canvas.clientWidth, 1);
    const peaks = new Float32Array(Math.ceil(canvas.width / 4));
    for (let at = 0; at < samples.length; at++) {
      const bar = Math.floor((at * peaks.length) / samples.length);
      peaks[bar] = Math.max(peaks[bar], Math.abs(samples[at]));
    }
    const pen = canvas.getContext("2d");
    const scale = canvas.height / Math.max(1000, ...peaks);
    pen.fillStyle = getComputedStyle(canvas).color;
    peaks.forEach((peak, bar) => {
      const height = Math.max(peak * scale, 2);
      pen.fillRect(4 * bar, (canvas.height - height) / 2, 3, height);
    });
  }

  function show() {
    if (!playing) return;
    playing.querySelector(".played").style.width = `${(100 * audio.currentTime) / audio.duration || 0}%`;
    playing.querySelector(".play").textContent = audio.paused ? "Play" : "Pause";
    if (!audio.paused) requestAnimationFrame(show);
  }
  audio.onplay = audio.onpause = show;

  function stop() {
    audio.pause();
    audio.currentTime = 0;
    show();
    playing = null;
  }

  // `from` is a share of the clip's length.
  async function play(card, from = 0) {
    stop();
    playing = card;
    const source = await load(card);
    if (!source || playing !== card) return;
    audio.src = source;
    audio.onloadedmetadata = () => from && (audio.currentTime = from * audio.duration);
    await start();
  }

  // Moving on interrupts the start, and that is no fault.
  const start = () =>
    audio.play().catch((error) => {
      if (playing && error.name !== "AbortError") playing.querySelector(".wave p").textContent = error.message;
    });

  function toggle(card) {
    if (playing === card && !audio.paused) audio.pause();
    else if (playing === card && audio.currentTime && !audio.ended) start();
    else play(card);
  }

  function follow(cards) {
    stop();
    requests.abort();
    requests = new AbortController();
    nearby.disconnect();
    loaded.forEach((source) => source.then((blob) => blob && URL.revokeObjectURL(blob)));
    loaded.clear();
    cards.forEach((card) => nearby.observe(card));
  }

  return { play, stop, toggle, follow };
})();
