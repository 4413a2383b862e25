// Typing a clip's text. The editor closes as soon as the text is confirmed, and comes back if the server refuses it.

import { $, say } from "./dom.js?token={token}";
import * as player from "./player.js?token={token}";

// {card, text, button, confirm(text, was, rescue), mustConfirm, was, hasFailed}. Unless it `mustConfirm` or
// `hasFailed`, leaving the editor saves it.
let open = null;

const field = () => $("textarea", open.card);
const typed = () =>
  field()
    .value.replace(/\s*[\r\n\t]\s*/g, " ")
    .trim();
const isChanged = () => field().value !== open.text;

export function openEditor(card, task, value = task.text) {
  if (open?.card !== card) {
    if (open && isChanged()) return field().focus();
    close();
    open = { ...task, card, was: card.clip.correction.text };
    card.classList.add("editing");
    $(".editor", card).hidden = false;
    $(".save span", card).textContent = task.button;
    field().value = value;
    if (!task.hasFailed) open.text = field().value; // as the field has changed its line ends
  }
  field().focus();
  $(".editor", card).scrollIntoView({ block: "nearest" });
}

function close() {
  if (!open) return;
  const { card } = open;
  const hadFocus = card.contains(document.activeElement);
  open = null;
  if (hadFocus) card.focus({ preventScroll: true });
  card.classList.remove("editing");
  $(".editor", card).hidden = true;
}

function confirm() {
  const [task, text] = [open, typed()];
  if (!text && task.mustConfirm) return say("Type what is said, to let this clip in.", true);
  const isNeeded = isChanged() || task.mustConfirm;
  close();
  if (isNeeded) task.confirm(text || null, task.was, () => rescue(task, text));
}

function rescue(task, text) {
  if (open || $("dialog[open]") || !task.card.isConnected) return false;
  openEditor(task.card, { ...task, hasFailed: true }, text);
  return true;
}

$("#list").addEventListener("keydown", (event) => {
  if (!event.target.matches("textarea") || event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.key === "Escape") close();
  else if (event.ctrlKey || event.metaKey) player.play([open.card]);
  else confirm();
});

// These must not take the focus, since leaving the field would save it. A phone's keyboard stays up too.
$("#list").addEventListener("mousedown", (event) => {
  if (event.target.closest(".editing :is(.editor button, .wave)")) event.preventDefault();
});

$("#list").addEventListener("click", ({ target }) => {
  if (open && target.closest(".editor .save")) confirm();
  else if (target.closest(".editor .cancel")) close();
});

$("#list").addEventListener("focusout", ({ target, relatedTarget }) => {
  if (!open || !target.closest(".editor") || relatedTarget?.closest(".editor")) return;
  if (document.activeElement === target) return; // the user is in another window, and comes back to the field
  if (!isChanged()) close();
  else if (!open.mustConfirm && !open.hasFailed) confirm();
});

addEventListener("beforeunload", (event) => open && isChanged() && event.preventDefault());
