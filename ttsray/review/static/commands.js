// From keys and clicks to actions.

import { $, keyOf, say } from "./dom.js?token={token}";
import * as list from "./list.js?token={token}";
import * as player from "./player.js?token={token}";
import { dismissFailures, undo } from "./saving.js?token={token}";
import { ask } from "./server.js?token={token}";

const settleLost = (restore, done) =>
  ask("lost", { restore }).then(
    () => say(done),
    (error) => say(error.message, true),
  );

// Any other action is one of the current card's.
const ACTIONS = {
  play: (sample) => list.current && player.toggle(sample ? [sample] : list.kind().sounds(list.current)),
  next: () => list.move(1),
  back: () => list.move(-1),
  earlier: () => list.turnPage(-1),
  later: () => list.turnPage(1),
  relist: () => list.list({}),
  speakers: () => list.openTab("speakers"),
  clips: () => list.openTab("clips"),
  rejected: () => list.openTab("rejected"),
  search: () => $("#words").focus(),
  filter: () => $("#filters label:not([hidden]) select")?.focus(),
  undo,
  dismiss: dismissFailures,
  restore: () => settleLost(true, "Your edits are back in the file."),
  forget: () => settleLost(false, ""),
};
const KEYS = {
  ...{ " ": "play", arrowdown: "next", j: "next", arrowup: "back", k: "back", "/": "search", f: "filter", u: "undo" },
  ...{ 1: "speakers", 2: "clips", 3: "rejected" },
  ...{ e: "text", enter: "text", t: "take", s: "speaker", m: "merge", c: "cut", d: "drop", i: "keep", o: "only" },
};

// While a list loads, the user cannot see which card a key would act on.
function run(name, sample) {
  if (list.isLoading() || !list.kind()) return;
  if (ACTIONS[name]) return ACTIONS[name](sample);
  const [card, action] = [list.current, list.kind().actions[name]];
  if (!card || !action || card.classList.contains("gone")) return;
  if (!list.isOnScreen(card)) {
    list.goTo(card);
    return say("The current card was off the screen, so nothing was changed. Here it is.");
  }
  card.focus({ preventScroll: true }); // a dialog gives the focus back to it
  action(card);
}

function actionOf(event) {
  const key = keyOf(event);
  if (event.target.matches("button, input") && [" ", "enter"].includes(key)) return null;
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey ? "undo" : null;
  return event.altKey ? null : KEYS[key];
}

addEventListener("keydown", (event) => {
  const target = event.target;
  if (event.isComposing || $("dialog[open]")) return;
  if (target.matches("#filters :is(select, input)") && ["Escape", "Enter"].includes(event.key)) {
    event.preventDefault();
    target.blur();
    return list.filter();
  }
  const action = !target.matches("textarea, select, input:not([type=checkbox])") && actionOf(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || ["next", "back"].includes(action)) run(action);
});

addEventListener("click", (event) => {
  const [card, control, wave, sample] = ["article", "[data-do]", ".wave", ".sample"].map((part) =>
    event.target.closest(part),
  );
  if (card) list.select(card);
  if (wave) player.play([sample ?? card], (event.clientX - wave.getBoundingClientRect().left) / wave.clientWidth);
  if (event.detail && event.target.closest("button[data-do], [type=checkbox]")) document.activeElement.blur(); // frees Space
  // The first click of two may have changed the card, and put another button under the pointer.
  const isRepeat = card && event.detail > 1 && control?.dataset.do !== "play";
  if (control && !isRepeat) run(control.dataset.do, sample);
});
