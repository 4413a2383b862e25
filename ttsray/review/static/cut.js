// The dialog that moves a clip's ends, over the sound around it. Times count from the start of the file.

import { $, $$, element, keyOf, say } from "./dom.js?token={token}";
import * as excerpts from "./excerpts.js?token={token}";
import * as player from "./player.js?token={token}";
import { save } from "./saving.js?token={token}";
import { ask } from "./server.js?token={token}";
import { draw, fetchSound } from "./waveform.js?token={token}";

const ENDS = ["start_s", "end_s"];
const [STEP_S, LONG_STEP_S] = [0.02, 0.2];
const SHORTEST_S = 0.2;
const [BESIDE_S, OUTSIDE_S] = [0.7, 1.5]; // what is played of each side after a move, and of the outside alone
const TOUCH_S = 0.1; // an update lets a clip reach this far into another voice
const NAMED_PIXELS = 50;

const dialog = $("#cutting");
const track = $("#track");
let cut = null; // {clip, buffer, from_s, to_s, neighbours, start_s, end_s, chosen}

// The dialog opens before its sound is there, so that no key that is meant for it reaches the list.
export async function openCut(card) {
  cut = null;
  player.stop();
  dialog.ariaBusy = true;
  $(".id", dialog).textContent = card.key;
  $("#cut-text").textContent = card.clip.text;
  dialog.showModal();
  const isWanted = () => dialog.open && $(".id", dialog).textContent === card.key;
  try {
    const { from_s, neighbours, shown } = await ask("surroundings", { id: card.key });
    const sound = await fetchSound({ id: card.key, margins: "" });
    if (!isWanted()) return;
    const clip = shown.find(({ id }) => id === card.key);
    const { start_s, end_s } = clip;
    cut = { clip, buffer: excerpts.bufferOf(sound), from_s, to_s: from_s + sound.seconds, neighbours, start_s, end_s };
    dialog.ariaBusy = false;
    draw($("canvas", dialog), sound.samples, 2);
    $("#neighbours").replaceChildren(...neighbours.map(makeNeighbour));
    $("#reset-cut").hidden = !ENDS.some((end) => clip.correction[end]);
    choose("end_s");
    show();
  } catch (error) {
    if (isWanted()) dialog.close();
    say(error.message, true);
  }
}

const share = (seconds) => Math.min(Math.max((seconds - cut.from_s) / (cut.to_s - cut.from_s), 0), 1);

function place(part, start_s, end_s = start_s) {
  part.style.left = `${100 * share(start_s)}%`;
  if (end_s !== start_s) part.style.width = `${100 * (share(end_s) - share(start_s))}%`;
}

function makeNeighbour({ start_s, end_s, name, has_other_voice }) {
  const isWide = (share(end_s) - share(start_s)) * track.clientWidth > NAMED_PIXELS;
  const band = element("span", isWide ? name : "");
  band.title = name;
  band.classList.toggle("foreign", has_other_voice);
  place(band, start_s, end_s);
  return band;
}

function reachesOtherVoice() {
  const overlap_s = (other) => Math.min(other.end_s, cut.end_s) - Math.max(other.start_s, cut.start_s);
  return cut.neighbours.some((other) => other.has_other_voice && overlap_s(other) > TOUCH_S);
}

function show() {
  place($("#inside"), cut.start_s, cut.end_s);
  for (const end of ENDS) {
    const handle = $(`#${end}`);
    place(handle, cut[end]);
    Object.assign(handle, { ariaValueMin: cut.from_s, ariaValueMax: cut.to_s, ariaValueNow: cut[end] });
    $(`[data-end=${end}] output`).textContent = `${cut[end].toFixed(2)} s`;
  }
  $("#hear-clip output").textContent = `${(cut.end_s - cut.start_s).toFixed(2)} s`;
  const isMixed = reachesOtherVoice();
  $("#cut-warning").textContent = isMixed ? "The clip now reaches into a part where another person was heard." : "";
  $("#save-cut span").textContent = isMixed ? "Save, and keep it all the same" : "Save";
}

function choose(end) {
  cut.chosen = end;
  $(`#${end}`).focus();
  ENDS.forEach((other) => $(`#${other}`).classList.toggle("chosen", other === end));
}

function moveTo(seconds) {
  const [least, most] =
    cut.chosen === "start_s" ? [cut.from_s, cut.end_s - SHORTEST_S] : [cut.start_s + SHORTEST_S, cut.to_s];
  cut[cut.chosen] = Math.min(Math.max(Math.round(1000 * seconds) / 1000, least), most);
  show();
}

function hear(...stretches) {
  const inBuffer = (seconds) => share(seconds) * cut.buffer.duration;
  excerpts.play(
    cut.buffer,
    stretches.map((stretch) => stretch.map(inBuffer)),
    (seconds) => {
      $("#playhead").hidden = seconds === null;
      if (seconds !== null) place($("#playhead"), cut.from_s + seconds);
    },
  );
}

const hearCut = (at = cut[cut.chosen]) => hear([at - BESIDE_S, at], [at, at + BESIDE_S]);
const hearOutside = () =>
  hear(cut.chosen === "start_s" ? [cut.start_s - OUTSIDE_S, cut.start_s] : [cut.end_s, cut.end_s + OUTSIDE_S]);
const hearClip = () => (excerpts.isPlaying() ? hear() : hear([cut.start_s, cut.end_s]));

function nudge(direction, isLong) {
  moveTo(cut[cut.chosen] + direction * (isLong ? LONG_STEP_S : STEP_S));
  hearCut();
}

function saveEnds(ends, overrules = false) {
  const { id, correction } = cut.clip;
  dialog.close();
  if (!Object.keys(ends).length) return;
  save({ action: "cut", fields: { id, ends, overrules, was: correction }, what: `the cut of ${id}` });
}

function confirm() {
  const moved = ENDS.filter((end) => cut[end] !== cut.clip[end]);
  saveEnds(Object.fromEntries(moved.map((end) => [end, cut[end]])), reachesOtherVoice());
}

function timeAt({ clientX }) {
  const { left, width } = track.getBoundingClientRect();
  return cut.from_s + ((clientX - left) / width) * (cut.to_s - cut.from_s);
}

let grabbed_s = 0; // how far from the end the pointer took hold of its handle
track.addEventListener("pointerdown", (event) => {
  if (!cut) return;
  const at = timeAt(event);
  choose(Math.abs(at - cut.start_s) < Math.abs(at - cut.end_s) ? "start_s" : "end_s");
  grabbed_s = event.target.matches(".handle") ? at - cut[cut.chosen] : 0;
  if (!event.target.matches(".handle")) moveTo(at);
  track.setPointerCapture(event.pointerId);
  event.preventDefault();
});
track.addEventListener(
  "pointermove",
  (event) => track.hasPointerCapture(event.pointerId) && moveTo(timeAt(event) - grabbed_s),
);
track.addEventListener("pointerup", (event) => track.hasPointerCapture(event.pointerId) && hearCut());
ENDS.forEach((end) => $(`#${end}`).addEventListener("focus", () => cut && choose(end)));

for (const button of $$("#ends [data-end] button")) {
  button.addEventListener("click", (event) => {
    choose(button.parentElement.dataset.end);
    if (button.dataset.move) nudge(Number(button.dataset.move), event.shiftKey);
    else hearOutside();
  });
}
$("#hear-clip").addEventListener("click", () => (choose(cut.chosen), hearClip()));
$("#save-cut").addEventListener("click", confirm);
$("#reset-cut").addEventListener("click", () => saveEnds({ start_s: null, end_s: null }));
$(".close", dialog).addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => cut && hear());

const KEYS = {
  arrowleft: (event) => nudge(-1, event.shiftKey),
  arrowright: (event) => nudge(1, event.shiftKey),
  arrowup: () => (choose("start_s"), hearCut()),
  arrowdown: () => (choose("end_s"), hearCut()),
  o: hearOutside,
  " ": hearClip,
  enter: confirm,
};
dialog.addEventListener("keydown", (event) => {
  const key = keyOf(event);
  event.stopPropagation(); // Enter closes the dialog, and must not go on to the list
  if (!KEYS[key] || event.ctrlKey || event.metaKey || event.altKey) return;
  if (cut && event.target.matches("button") && [" ", "enter"].includes(key)) return;
  event.preventDefault();
  if (cut) KEYS[key](event);
});
