// A clip's card, and what the user can do to a clip.

import { openCut } from "./cut.js?token={token}";
import { $, $$, duration, element, fromTemplate, say } from "./dom.js?token={token}";
import { openEditor } from "./editor.js?token={token}";
import { nameClip, nameSpeaker } from "./naming.js?token={token}";
import * as player from "./player.js?token={token}";
import { save, waitingCells } from "./saving.js?token={token}";

const NO_LABEL = "(no label)";
const CORRECTED = { text: "text", speaker: "speaker", language: "language", start_s: "cut", end_s: "cut" };

const marked = (pieces) => pieces.map((piece, at) => (at % 2 ? element("mark", piece) : piece)).filter(Boolean);
const note = (name, detail) => element("li", element("code", name), detail ?? "");

function makeCard(clip) {
  const card = fromTemplate("clip-card");
  card.key = clip.id;
  fill(card, clip);
  return card;
}

// `saved` is the clip as the server has it. The card's `clip` has the edits that are on their way too.
export function fill(card, saved) {
  card.classList.toggle("gone", !saved);
  if (!saved) return void ($(".state", card).textContent = "No longer in the dataset");
  const hasOtherSound = ["start_s", "end_s"].some((end) => card.saved?.[end] !== saved[end]);
  card.saved = saved;
  card.clip = withCells(saved, waitingCells(saved.id));
  showWords(card, card.clip);
  showActions(card, card.clip);
  if (hasOtherSound) player.watch(card);
}

function withCells(clip, cells) {
  const text = cells.text ? { text: cells.text, text_pieces: [cells.text], heard_pieces: [clip.heard] } : {};
  const is_rejected = clip.is_rejected && cells.drop !== "no";
  return {
    ...clip,
    ...text,
    is_rejected,
    speaker: cells.speaker ?? clip.speaker,
    correction: { ...clip.correction, ...cells },
  };
}

function showWords(card, clip) {
  const scores = Object.entries(clip.scores).map(([name, score]) => `${name} ${score.toFixed(2)}`);
  const length = clip.end_s > clip.start_s && duration(clip.end_s - clip.start_s);
  const rejection = clip.rejection ? [note(clip.rejection.reason, clip.rejection.detail)] : [];
  $(".id", card).textContent = clip.id;
  const speaker = clip.is_rejected && clip.speaker !== NO_LABEL && `speaker ${clip.speaker}`;
  $(".facts", card).textContent = [length, speaker, ...scores].filter(Boolean).join(" · ");
  $(".state", card).textContent = stateOf(clip);
  $(".flags", card).replaceChildren(...rejection, ...clip.flags.map(({ flag, detail }) => note(flag, detail)));
  $(".text", card).replaceChildren(...marked(clip.text_pieces));
  $(".text", card).dataset.none = clip.has_left ? "Unless you type its text, the next update gives it one" : "No text";
  $(".text", card).hidden = !clip.text && (clip.is_rejected || clip.correction.drop === "yes");
  $(".words", card).replaceChildren(...marked(clip.heard_pieces));
  $(".heard", card).hidden = !clip.heard || clip.heard === clip.text;
  $(".speaker", card).textContent = clip.has_left && clip.speaker === NO_LABEL ? "not known yet" : clip.speaker;
}

function stateOf(clip) {
  if (clip.correction.drop === "yes") return "Dropped";
  if (clip.is_rejected) return clip.correction.drop === "no" ? "Still rejected" : "";
  const changed = new Set(
    Object.keys(CORRECTED)
      .filter((field) => clip.correction[field])
      .map((field) => CORRECTED[field]),
  );
  const arrival = clip.rejection ? "Let in" : clip.has_left && "Returns with the next update";
  const corrected = changed.size && `Corrected: ${[...changed].join(", ")}`;
  return [arrival, corrected, clip.is_wrong && "Reaches no trainer"].filter(Boolean).join(". ");
}

function showActions(card, clip) {
  const isDropped = clip.correction.drop === "yes";
  card.classList.toggle("dropped", isDropped);
  $$(".for-listed", card).forEach((button) => (button.hidden = clip.is_rejected));
  $(".wave", card).hidden = $(".for-sound", card).hidden = !clip.has_sound;
  $(".let-in", card).hidden = !(clip.is_rejected && clip.rejection.can_let_in);
  $(".take", card).hidden = clip.is_rejected || $(".heard", card).hidden;
  $(".cut", card).hidden = clip.is_rejected || !clip.can_cut;
  $(".keep", card).hidden = !isDropped;
  $(".drop", card).disabled = isDropped;
}

function saveCell(card, field, value, was = card.clip.correction[field], rescue = undefined) {
  const id = card.key;
  const what = field === "drop" ? `${value ? "dropping" : "keeping"} ${id}` : `the ${field} of ${id}`;
  const action = field === "drop" ? "drop" : "edit";
  save({ action, fields: { id, field, value, was }, shows: { [field]: value }, what }, rescue);
}

function saveLetIn(card, text, rescue) {
  const fields = { id: card.key, text, was: card.clip.correction };
  save(
    { action: "let-in", fields, shows: { drop: "no", ...(text && { text }) }, what: `letting in ${card.key}` },
    rescue,
  );
}

function letIn(card) {
  const { rejection, heard } = card.clip;
  if (!rejection.can_let_in) return say(`No correction mends ${rejection.reason}.`, true);
  if (!rejection.needs_text) return saveLetIn(card, null);
  const confirm = (text, was, rescue) => saveLetIn(card, text, rescue);
  openEditor(card, { text: heard, button: "Let in with this text", mustConfirm: true, confirm });
}

function editText(card) {
  if (card.clip.is_rejected) return card.clip.rejection.needs_text ? letIn(card) : refuse();
  const confirm = (text, was, rescue) => saveCell(card, "text", text, was, rescue);
  openEditor(card, { text: card.clip.text, button: "Save", confirm });
}

function keep(card) {
  if (card.clip.is_rejected) letIn(card);
  else if (card.clip.correction.drop === "yes") saveCell(card, "drop", null);
  else say("This clip is kept.");
}

function drop(card) {
  if (card.clip.correction.drop === "yes") say("This clip is dropped already. To keep it, press I.");
  else saveCell(card, "drop", "yes");
}

function takeHeard(card) {
  if (card.clip.heard) saveCell(card, "text", card.clip.heard);
  else say("No recogniser heard this clip.");
}

function moveCut(card) {
  if (card.clip.can_cut) openCut(card);
  else say("This clip cannot be played whole, so its cut stays.");
}

const refuse = () => say("This clip is rejected. Let it in first.");
const unlessRejected = (action) => (card) => (card.clip.is_rejected ? refuse() : action(card));

// Dropping and keeping are two actions, so that repeating one never takes it back.
const actions = {
  text: editText,
  keep,
  drop: unlessRejected(drop),
  take: unlessRejected(takeHeard),
  speaker: unlessRejected((card) => nameClip(card.clip, (name) => saveCell(card, "speaker", name))),
  merge: unlessRejected((card) => nameSpeaker(card.clip.speaker)),
  cut: unlessRejected(moveCut),
};

export const clips = {
  request: ({ flag, speaker, words, sort, start }) => ["page", { flag, speaker, words, sort, start, shown: [] }],
  cards: (page) => page.clips.map(makeCard),
  sounds: (card) => [card],
  actions,
};

export const rejected = {
  ...clips,
  request: ({ reason, words, sort, start }) => ["page", { reason: reason || "any", words, sort, start, shown: [] }],
};
