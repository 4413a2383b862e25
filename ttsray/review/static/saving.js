// Edits on their way to the server, and undoing them. The page says "Saved" only when none is waiting.
//
// An edit is {action, fields, what}: the request, and its name for the user. One of a clip has `fields.id`, and in
// `shows` the cells that it sets.

import { $, counted, say } from "./dom.js?token={token}";
import { Unreachable, call, inTurn, token } from "./server.js?token={token}";

const PATIENCE_MS = 2000;
const UNDOABLE_KEPT = 1000;

export const hooks = { changed: () => {}, undone: () => {} };

const waiting = [];
let undoable = JSON.parse(sessionStorage.getItem(token) ?? "[]");
let impatience;

export const waitingCells = (id) =>
  Object.assign({}, ...waiting.filter((edit) => edit.fields.id === id).map((edit) => edit.shows));

// `rescue` may give a refused text back to the user, and then returns true.
export async function save(edit, rescue = () => false) {
  undoable.push(edit);
  try {
    const answer = await send(edit, async () => {
      const answer = await call(edit.action, edit.fields);
      edit.number = answer.edit; // an undo may be next in turn
      return answer;
    });
    if (answer.count) edit.what += ` (${counted(answer.count, "clip")})`;
    report(`Saved: ${edit.what}.${pendingNote(answer)}`);
  } catch (error) {
    undoable = undoable.filter((other) => other !== edit);
    say(`Not saved. ${error.message}`, true);
    if (!rescue()) listFailure(edit, error);
  }
  remember();
}

export async function undo() {
  const edit = undoable.pop();
  if (!edit) return say("There is nothing to undo.");
  try {
    const request = () => edit.number !== undefined && call("undo", { edit: edit.number });
    const answer = await send({ action: "undo", fields: { edit: edit.number }, what: `undoing ${edit.what}` }, request);
    if (answer) {
      const stayed = answer.left ? ` ${counted(answer.left, "cell")} changed since then stayed.` : "";
      report(`Undone: ${edit.what}.${stayed}${pendingNote(answer)}`);
      hooks.undone(edit.fields.id);
    } else report(`Nothing to undo: ${edit.what} was not saved.`);
  } catch (error) {
    if (error instanceof Unreachable) undoable.push(edit);
    say(error.message, true);
  }
  remember();
}

async function send(edit, request) {
  waiting.push(edit);
  showWaiting();
  hooks.changed(edit.fields.id);
  try {
    return await inTurn(request);
  } finally {
    waiting.shift();
    clearTimeout(impatience);
    if (waiting.length) showWaiting();
    hooks.changed(edit.fields.id);
  }
}

function showWaiting() {
  const count = counted(waiting.length, "edit");
  const warn = () => say(`The server is not answering: ${count} not saved yet. Keep this tab open.`, true);
  $("#undo").disabled = !undoable.length;
  say(`Saving ${count}…`);
  clearTimeout(impatience);
  impatience = setTimeout(warn, PATIENCE_MS);
}

const report = (text) => waiting.length || say(text);
const pendingNote = (answer) => (answer.is_pending ? " What the source says returns with the next update." : "");

// The next edit's message would hide the failure, so it stays until it is dismissed.
function listFailure(edit, error) {
  const typed = edit.shows?.text ? ` You typed: ${edit.shows.text}` : "";
  $("#failed span").append(`Not saved: ${edit.what}. ${error.message}${typed}\n`);
  $("#failed").hidden = false;
}

export function dismissFailures() {
  $("#failed span").replaceChildren();
  $("#failed").hidden = true;
}

function remember() {
  const saved = undoable.filter((edit) => edit.number !== undefined).slice(-UNDOABLE_KEPT);
  const brief = saved.map(({ number, what, fields }) => ({ number, what, fields: { id: fields.id } }));
  sessionStorage.setItem(token, JSON.stringify(brief));
  $("#undo").disabled = !undoable.length;
}

// A phone closes a tab without asking. What was waiting then is sent when the address is opened again.
export function resume() {
  const left = JSON.parse(localStorage.getItem(token) ?? "[]");
  localStorage.removeItem(token);
  left.forEach((edit) => save(edit));
  remember();
}

addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
addEventListener("pagehide", () => waiting.length && localStorage.setItem(token, JSON.stringify(waiting)));
