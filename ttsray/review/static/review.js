// The list, the keys and the edits. Users' text enters the page only as text nodes.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const FILTERS = ["flag", "speaker", "words"];
const MARK_NAMES = { any: "Any flag", corrected: "Corrected", dropped: "Dropped" };
const POLL_MS = 3000;

const view = Object.fromEntries(new URLSearchParams(location.hash.slice(1))); // the filters, `start` and `at`
const undoable = JSON.parse(sessionStorage.getItem(token) ?? "[]");
let cards = [];
let current = null;
let page = {};
let known = {}; // the server's last status
let listedVersion = null;
let waiting = 0;
let turning = 0; // queued work that may change which clip is the current one
let opening = false; // an editor waits for that work
let queue = Promise.resolve();

// One thing at a time, so that quick keys act in the order in which they were pressed.
function inTurn(work) {
  waiting++;
  queue = queue
    .then(work)
    .catch((error) => say(error.message, true))
    .finally(() => waiting--);
}

function turn(work) {
  turning++;
  inTurn(async () => {
    try {
      await work();
    } finally {
      turning--;
    }
  });
}

// What needs no server does not wait for a save.
const soon = (work) => (turning ? turn(work) : work());

async function call(action, fields = {}) {
  const body = JSON.stringify({ shown: cards.map((card) => card.clip.id), ...fields });
  const response = await fetch(address(`api/${action}`), { method: "POST", body }).catch(() => null);
  if (!response || response.status === 403) {
    showNotes(["The server has stopped. What was saved is in the file. Run ttsray review again, and open its new address."]);
    throw new Error(action === "status" ? "" : "That did not reach the server.");
  }
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Error(await response.text());
  const answer = await response.json();
  if (answer.status.version !== known.version && !fields.shown) {
    const clips = new Map(answer.shown.map((clip) => [clip.id, clip]));
    cards.forEach((card) => fill(card, clips.get(card.clip.id)));
  }
  showStatus(answer.status);
  if (answer.error) throw new Error(answer.error);
  return answer;
}

function say(text, isFault = false) {
  if (!text) return;
  $("#message").textContent = text;
  $("#message").classList.toggle("warn", isFault);
}

function showNotes(notes) {
  $("#notes").textContent = notes.join("\n");
  $("#notes").hidden = !notes.length;
}

function showStatus(status) {
  showNotes(status.notes);
  $("#command").textContent = status.command;
  $("#updated").hidden = status.dataset_version === (listedVersion ?? status.dataset_version);
  $("#lost").hidden = !status.lost;
  $("#lost span").textContent =
    `Your edits of ${counted(status.lost, "clip")} are no longer in the file. A spreadsheet may have saved an older copy.`;
  if (status.version !== known.version) {
    document.title = $("#name").textContent = `Review ${status.dataset.split("/").pop()}`;
    $("#file").textContent = status.file;
    const flags = Object.entries({ ...(view.flag && { [view.flag]: 0 }), ...status.flags });
    const option = (value, name, count) => new Option(`${name} (${count.toLocaleString("en")})`, value);
    const options = flags.map(([flag, count]) => option(flag, MARK_NAMES[flag] ?? flag, count));
    $("#flag").replaceChildren(option("", "All clips", status.rows), ...options);
    $("#flag").value = view.flag ?? "";
    $("#speakers").replaceChildren(...status.speakers.map(([label, count]) => new Option(counted(count, "clip"), label)));
  }
  known = status;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const marked = (pieces) => pieces.map((piece, at) => (at % 2 ? element("mark", piece) : piece)).filter(Boolean);

function fill(card, clip) {
  card.classList.toggle("gone", !clip);
  if (!clip) return void ($(".state", card).textContent = "No longer in the dataset");
  card.clip = clip;
  const isDropped = clip.correction.drop === "yes";
  const changed = ["text", "speaker", "language"].filter((field) => clip.correction[field]);
  card.classList.toggle("dropped", isDropped);
  $(".id", card).textContent = clip.id;
  $(".length", card).textContent = clip.duration_s ? `${clip.duration_s.toFixed(1)} s` : "";
  const states = [clip.has_left && "Returns with the next update", changed.length && `Corrected: ${changed.join(", ")}`];
  $(".state", card).textContent = isDropped ? "Dropped" : states.filter(Boolean).join(". ");
  $(".flags", card).replaceChildren(...clip.flags.map((f) => element("li", element("code", f.flag), f.detail ?? "")));
  $(".text", card).replaceChildren(...marked(clip.text_pieces));
  $(".words", card).replaceChildren(...marked(clip.heard_pieces));
  $(".heard", card).hidden = $(".take", card).hidden = !clip.heard || clip.heard === clip.text;
  $(".speaker", card).textContent = clip.speaker;
  $(".drop", card).textContent = isDropped ? "Keep" : "Drop";
  for (const editor of card.querySelectorAll(":is(textarea, input):not([hidden])")) {
    if (editor.value === editor.opened) loadEditor(editor, clip);
  }
}

const unsaved = () => $("#clips :is(textarea, input):not([hidden])");

async function list(changes, place = 0) {
  if (unsaved()) {
    unsaved().focus();
    throw new Error("This edit is not saved. Press Enter to save it, or Esc to cancel.");
  }
  page = await call("page", { ...Object.assign(view, changes), shown: [] });
  listedVersion = known.dataset_version;
  cards = page.clips.map((clip) => {
    const card = $("#card").content.firstElementChild.cloneNode(true);
    fill(card, clip);
    return card;
  });
  $("#clips").replaceChildren(...cards);
  player.follow(cards);
  $("#updated").hidden = true;
  $("#empty").hidden = cards.length > 0;
  $("#earlier").disabled = page.previous === null;
  $("#later").disabled = page.next === null;
  scrollTo(0, 0);
  select(cards.find((card) => card.clip.id === view.at) ?? cards.at(place) ?? null);
  current?.scrollIntoView({ block: "nearest" });
}

function select(card) {
  current?.classList.remove("current");
  current = card;
  card?.classList.add("current");
  view.at = card?.clip.id ?? "";
  const number = page.first + cards.indexOf(card) + 1;
  $("#position").textContent = card ? `${number.toLocaleString("en")} of ${page.total.toLocaleString("en")}` : "0 clips";
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`);
}

async function move(step) {
  const card = cards[cards.indexOf(current) + step];
  const start = step > 0 ? page.next : page.previous;
  const left = current?.clip.id;
  if (card) select(card);
  else if (start) await list({ start, at: "" }, step > 0 ? 0 : -1);
  else return say(step > 0 ? "That was the last clip." : "That is the first clip.");
  const overlap = card ? -1 : cards.findIndex((other) => other.clip.id === left); // the page before may reach into this
  if (overlap > 0) select(cards[overlap - 1]);
  current?.focus({ preventScroll: true });
  current?.scrollIntoView({ block: "nearest" });
  if (current && $("#autoplay").checked) player.play(current);
  else player.stop();
}

function remember(entry) {
  if (entry) undoable.push(entry);
  sessionStorage.setItem(token, JSON.stringify(undoable.slice(-1000)));
  $("#undo").disabled = !undoable.length;
}

async function save(card, field, value, was = card.clip.correction[field]) {
  const id = card.clip.id;
  const answer = await call(field === "drop" ? "drop" : "edit", { id, field, value, was });
  const what = field === "drop" ? `${value ? "dropping" : "keeping"} ${id}` : `the ${field} of ${id}`;
  remember({ edit: answer.edit, what, id });
  say(`Saved: ${what}.${pending(answer)}`);
}

const pending = (answer) => (answer.is_pending ? " What the source says returns with the next update." : "");

function loadEditor(editor, clip) {
  if (editor.value !== clip[editor.field]) editor.value = clip[editor.field];
  Object.assign(editor, { opened: editor.value, was: clip.correction[editor.field] });
}

function openEditor(field) {
  opening = false;
  if (!current) return;
  const editor = $(`.${field}-editor`, current);
  if (editor.hidden) {
    loadEditor(Object.assign(editor, { field, hidden: false, hasFailed: false }), current.clip);
    editor.previousElementSibling.hidden = true;
  }
  editor.focus();
  if (field === "speaker") editor.select();
}

function closeEditor(editor) {
  editor.hidden = true;
  editor.previousElementSibling.hidden = false;
}

// An edit that fails stays open, with what was typed. Only Enter tries it again.
function commit(editor) {
  const card = editor.closest("article");
  inTurn(async () => {
    if (editor.hidden) return;
    try {
      const value = editor.value;
      if (value !== editor.opened) await save(card, editor.field, value, editor.was);
      Object.assign(editor, { opened: value, was: card.clip.correction[editor.field] });
      if (editor !== document.activeElement && editor.value === value) closeEditor(editor);
    } catch (error) {
      Object.assign(editor, { hasFailed: true, was: card.clip.correction[editor.field] });
      select(card);
      editor.focus();
      throw new Error(`Not saved. ${error.message}`);
    }
  });
}

async function undo() {
  const last = undoable.at(-1);
  if (!last) return say("There is nothing to undo.");
  const answer = await call("undo", { edit: last.edit }).catch((error) => {
    if (error.message.includes("nothing was undone")) remember(void undoable.pop());
    throw error;
  });
  remember(void undoable.pop());
  const stayed = answer.left ? ` ${counted(answer.left, "clip")} changed since then stayed.` : "";
  say(`Undone: ${last.what}.${stayed}${pending(answer)}`);
  const card = cards.find((other) => other.clip.id === last.id);
  if (card) select(card);
  card?.scrollIntoView({ block: "nearest" });
}

function openMerge() {
  $("#source").value = current?.clip.speaker ?? "";
  $("#target").value = $("#merging .warn").textContent = "";
  $("#merging").showModal();
  $(current ? "#target" : "#source").focus();
}

async function merge() {
  const [source, target] = [$("#source").value, $("#target").value];
  try {
    const answer = await call("merge", { source, target });
    const what = `${counted(answer.count, "clip")} of ${source} to ${target}`;
    remember({ edit: answer.edit, what });
    say(`Saved: ${what}.`);
    $("#merging").close();
    current?.focus({ preventScroll: true });
  } catch (error) {
    $("#merging .warn").textContent = error.message;
  }
}

const onCurrent = (work) => () => {
  const card = turning ? null : current;
  inTurn(() => (card ?? current) && work(card ?? current));
};
const step = (by) => () => (cards[cards.indexOf(current) + by] ? soon : turn)(() => move(by));
const edit = (field) => () => {
  opening = true;
  soon(() => openEditor(field));
};
const ACTIONS = {
  play: () => soon(() => current && player.toggle(current)),
  next: step(1),
  back: step(-1),
  text: edit("text"),
  speaker: edit("speaker"),
  take: onCurrent((card) => (card.clip.heard ? save(card, "text", card.clip.heard) : say("No recogniser heard this clip."))),
  drop: onCurrent((card) => save(card, "drop", card.clip.correction.drop === "yes" ? null : "yes")),
  undo: () => turn(undo),
  merge: () => soon(openMerge),
  close: () => $("#merging").close(),
  words: () => $("#words").focus(),
  flag: () => $("#flag").focus(),
  earlier: () => turn(() => page.previous && list({ start: page.previous, at: "" })),
  later: () => turn(() => page.next && list({ start: page.next, at: "" })),
  relist: () => turn(() => list({})),
  restore: () => inTurn(() => call("lost", { restore: true }).then(() => say("Your edits are back in the file."))),
  forget: () => inTurn(() => call("lost", { restore: false })),
};
const KEYS = {
  ...{ " ": "play", arrowdown: "next", j: "next", arrowup: "back", k: "back", e: "text", enter: "text", t: "take" },
  ...{ s: "speaker", d: "drop", u: "undo", m: "merge", "/": "words", f: "flag" },
};

function editorKey(event, editor) {
  const card = editor.closest("article");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) player.play(card);
  else if (event.key === "Escape") closeEditor(editor);
  else if (event.key === "Enter" && !event.shiftKey) editor.hasFailed = false;
  else return;
  event.preventDefault();
  if (!(event.ctrlKey || event.metaKey)) card.focus({ preventScroll: true }); // leaving an open editor saves it
}

addEventListener("keydown", (event) => {
  const target = event.target;
  if (event.isComposing || opening || $("#merging").open) return; // letters meant for an editor are no commands
  if (target.matches("#clips :is(textarea, input)")) return editorKey(event, target);
  if (target.matches("#filters :is(select, input)") && ["Escape", "Enter"].includes(event.key)) {
    event.preventDefault();
    target.blur();
    return filter();
  }
  const key = event.key.toLowerCase();
  if (target.matches("select, input:not([type=checkbox])")) return;
  if (target.matches("button, input") && [" ", "enter"].includes(key)) return;
  const action = event.ctrlKey || event.metaKey ? key === "z" && !event.shiftKey && "undo" : !event.altKey && KEYS[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || ["next", "back"].includes(action)) ACTIONS[action]();
});

addEventListener("click", (event) => {
  const [card, control, wave] = ["article", "[data-do]", ".wave"].map((selector) => event.target.closest(selector));
  if (card) soon(() => card.isConnected && select(card));
  if (wave) player.play(card, (event.clientX - wave.getBoundingClientRect().left) / wave.clientWidth);
  if (event.detail && event.target.closest("button, [type=checkbox]")) document.activeElement.blur(); // frees Space
  if (control) ACTIONS[control.dataset.do]();
});

$("#clips").addEventListener("focusout", ({ target }) => {
  if (target.matches("textarea, input") && !target.hidden && !target.hasFailed) commit(target);
});

function filter() {
  turn(() => {
    const filters = Object.fromEntries(FILTERS.map((name) => [name, $(`#${name}`).value]));
    if (FILTERS.some((name) => filters[name] !== (view[name] ?? ""))) return list({ ...filters, start: "", at: "" });
  });
}

let typing;
$("#filters").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(filter, 250);
});
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#merging form").addEventListener("submit", (event) => {
  event.preventDefault();
  inTurn(merge);
});
addEventListener("beforeunload", (event) => {
  const editor = unsaved();
  if (editor && editor.value !== editor.opened) event.preventDefault();
});

const poll = () => document.hidden || waiting || inTurn(() => call("status"));
setInterval(poll, POLL_MS);
addEventListener("focus", poll);

for (const name of ["speaker", "words"]) $(`#${name}`).value = view[name] ?? "";
remember();
turn(() => list({}));
