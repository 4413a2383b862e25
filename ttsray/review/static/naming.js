// The dialog that gives a clip, or all clips of a speaker, another label. It points out a likely slip.

import { $, counted } from "./dom.js?token={token}";
import { save } from "./saving.js?token={token}";
import { ask } from "./server.js?token={token}";
import { known } from "./status.js?token={token}";

const dialog = $("#naming");
const input = $("#new-name");
let task = null; // {label, isWhole, confirm(name), warnedOf}

export function nameSpeaker(label) {
  const confirm = (target) =>
    save({ action: "merge", fields: { source: label, target }, what: `${label} is now ${target}` });
  open({ label, isWhole: true, confirm }, `Name or merge ${label}`, "A new name, or the speaker to merge with", "");
}

export function nameClip(clip, confirm) {
  open({ label: clip.speaker, confirm }, `The speaker of ${clip.id}`, "For this clip only", clip.speaker);
}

function open(newTask, title, hint, value) {
  task = newTask;
  $("h2", dialog).textContent = title;
  $("#name-hint").textContent = hint;
  input.value = value;
  input.required = task.isWhole;
  showEffect();
  dialog.showModal();
  input.select();
}

function showEffect() {
  const name = input.value.trim();
  const count = name !== task.label && new Map(known.speakers).get(name);
  task.warnedOf = null;
  show(count ? `${name} has ${counted(count, "clip")} already.` : "", count && task.isWhole ? "Merge" : "Save");
}

function show(effect, button, near = null) {
  $("#name-effect").textContent = effect;
  $("#name-effect").classList.toggle("warn", near !== null);
  $("#save-name").textContent = button;
  $("#use-near").hidden = near === null;
  $("#use-near").value = near;
  $("#use-near").textContent = `Use ${near}`;
}

function finish(name) {
  dialog.close();
  if (name !== task.label) task.confirm(name || null);
}

async function submit() {
  const [asked, name] = [task, input.value.trim()];
  const isKnown = name === task.label || known.speakers.some(([label]) => label === name);
  if (!name && task.isWhole) return;
  if (!name || isKnown || name === task.warnedOf) return finish(name);
  show("Comparing it with the other names…", "Save");
  const { near } = await ask("name", { name, replaces: task.isWhole ? task.label : null }).catch(() => ({}));
  if (task !== asked || !dialog.open || input.value.trim() !== name) return;
  if (!near) return finish(name);
  task.warnedOf = name;
  show(`“${name}” is a new name, and nearly “${near}”.`, "Save as new", near);
}

input.addEventListener("input", showEffect);
$("#use-near").addEventListener("click", ({ target }) => finish(target.value));
$(".close", dialog).addEventListener("click", () => dialog.close());
$("form", dialog).addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
});
