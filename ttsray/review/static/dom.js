// Finding and making elements, and wording numbers. Users' text enters the page only as text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const fromTemplate = (name) => $(`#${name}`).content.firstElementChild.cloneNode(true);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export const numeral = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function say(text, isFault = false) {
  $("#message").textContent = text;
  $("#message").classList.toggle("warn", isFault);
}

// The letter of a key. Under a layout with other letters, such as a Cyrillic one, that is the letter of its place.
export function keyOf(event) {
  const isForeign = event.key.length === 1 && event.key.charCodeAt(0) > 127;
  if (event.code === "Slash" && (isForeign || event.key === ".")) return "/";
  return (isForeign ? event.code.replace(/^(Key|Digit)/, "") : event.key).toLowerCase();
}
