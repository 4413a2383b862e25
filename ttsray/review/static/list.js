// The list of speakers, clips or rejected clips: its filters, its pages, and which card is the current one.

import { $, $$, numeral, say } from "./dom.js?token={token}";
import * as player from "./player.js?token={token}";
import { ask } from "./server.js?token={token}";
import { known, setFilter } from "./status.js?token={token}";

const FILTERS = ["flag", "reason", "sort", "speaker", "words"];
const TYPING_MS = 250;
const SEEN_PIXELS = 40;
const EMPTY = {
  speakers: "No speaker has such a name.",
  clips: "No clip passes these filters.",
  rejected: "No rejected clip passes these filters.",
};

// By tab: {request(view), cards(page), sounds(card), actions}. Each card has a `key`.
export const kinds = {};
// The `tab`, the filters, the page's `start` and the key of the card that it is `at`. A reload keeps them.
export const view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export let cards = [];
export let current = null;
export let listedVersion = null;
let page = {};
let loading = 0;

export const kind = () => kinds[view.tab];
export const isLoading = () => loading > 0;

// `place` is that of the card to start at.
export async function list(changes, place = 0) {
  const editor = $("#list .editor:not([hidden]) textarea");
  if (editor) {
    editor.focus();
    showFilters();
    return say("This edit is not saved. Save it or cancel it first.", true);
  }
  const wanted = { ...view, ...changes };
  $("#list").ariaBusy = ++loading > 0;
  try {
    page = await ask(...kinds[wanted.tab].request(wanted));
    const isOtherTab = wanted.tab !== $("#list").className;
    Object.assign(view, wanted);
    if (isOtherTab) showFilters();
    showPage(place);
  } catch (error) {
    say(error.message, true);
  } finally {
    $("#list").ariaBusy = --loading > 0;
  }
}

export function openTab(tab, filters = {}) {
  const cleared = Object.fromEntries(FILTERS.map((name) => [name, ""]));
  return list({ tab, ...cleared, ...filters, start: "", at: "" }).then(showFilters);
}

function showFilters() {
  FILTERS.forEach((name) => setFilter($(`#${name}`), view[name] ?? ""));
  $$("#tabs button").forEach((button) => (button.ariaCurrent = button.dataset.do === view.tab));
  $$("[data-in]").forEach((part) => (part.hidden = !part.dataset.in.includes(view.tab)));
  $("#words").placeholder = view.tab === "speakers" ? "In the name" : "In the text or the id";
}

function showPage(place) {
  listedVersion = known.dataset_version;
  player.forgetAll();
  $("#list").className = view.tab;
  $("#updated").hidden = true;
  showCards(page, kind().cards(page), place);
  scrollTo(0, 0);
  if (cards.indexOf(current) > 0) current.scrollIntoView({ block: "nearest" });
}

// Cards that are on the page already stay where they are.
export function showCards(listed, listedCards, place = 0) {
  page = listed;
  cards.filter((card) => !listedCards.includes(card)).forEach((card) => card.remove());
  cards = listedCards;
  cards.forEach(
    (card, at) => $("#list").children[at] === card || $("#list").insertBefore(card, $("#list").children[at] ?? null),
  );
  $("#empty").textContent = EMPTY[view.tab];
  $("#empty").hidden = cards.length > 0;
  $("#earlier").disabled = page.previous === null;
  $("#later").disabled = page.next === null;
  select(cards.find((card) => card.key === view.at) ?? cards.at(place) ?? cards.at(-1) ?? null);
}

export function select(card) {
  current?.classList.remove("current");
  current = card;
  card?.classList.add("current");
  view.at = card?.key ?? "";
  $("#position").textContent = card ? `${numeral(page.first + cards.indexOf(card) + 1)} of ${numeral(page.total)}` : "";
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`);
}

export function goTo(card) {
  select(card);
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

export function isOnScreen(card) {
  const { top, bottom } = card.getBoundingClientRect();
  return bottom > SEEN_PIXELS && top < $("footer").getBoundingClientRect().top - SEEN_PIXELS;
}

export async function turnPage(step) {
  const start = step > 0 ? page.next : page.previous;
  if (start !== null) await list({ start, at: "" });
}

export async function move(step) {
  const left = current?.key;
  let card = cards[cards.indexOf(current) + step];
  if (!card) {
    const start = step > 0 ? page.next : page.previous;
    if (start === null) return say(step > 0 ? "That was the last one." : "That is the first one.");
    await list({ start, at: "" }, step > 0 ? 0 : -1);
    card = cards[cards.findIndex((other) => other.key === left) + step]; // the page before may reach into this one
    card = step < 0 && card ? card : current;
  }
  if (!card) return;
  goTo(card);
  if ($("#autoplay").checked) player.play(kind().sounds(card));
  else player.stop();
}

export function filter() {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, $(`#${name}`).value]));
  if (FILTERS.some((name) => filters[name] !== (view[name] ?? ""))) list({ ...filters, start: "", at: "" });
}

let typing;
$("#filters").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(filter, target.matches("select") ? 0 : TYPING_MS);
});
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#list").addEventListener("focusin", ({ target }) => select(target.closest("article")));
