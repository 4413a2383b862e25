// A speaker's card, and what the user can do to all of a speaker's clips.

import { $, $$, counted, duration, fromTemplate, numeral, say } from "./dom.js?token={token}";
import { cards, current, openTab, showCards, view } from "./list.js?token={token}";
import { nameSpeaker } from "./naming.js?token={token}";
import * as player from "./player.js?token={token}";
import { save } from "./saving.js?token={token}";
import { ask } from "./server.js?token={token}";

const request = ({ words, start }) => ["speakers", { words, first: Number(start) || 0, shown: [] }];
const sounds = (card) => $$(".sample", card);

function fill(card, speaker) {
  const recordings = speaker.recordings && `from ${counted(speaker.recordings, "recording")}`;
  const clips = counted(speaker.clips || speaker.dropped, "clip");
  const isDropped = speaker.clips === 0;
  Object.assign(card, { key: speaker.label, speaker });
  card.classList.toggle("dropped", isDropped);
  $(".label", card).textContent = speaker.label;
  $(".facts", card).textContent = [duration(speaker.duration_s), `in ${clips}`, recordings].filter(Boolean).join(" ");
  $(".state", card).textContent = isDropped
    ? "Dropped"
    : speaker.dropped
      ? `${numeral(speaker.dropped)} more dropped`
      : "";
  $(".keep", card).hidden = !isDropped;
  $(".drop", card).disabled = $(".only", card).disabled = isDropped;
  const shown = sounds(card);
  if (JSON.stringify(shown.map(({ clip }) => clip.id)) !== JSON.stringify(speaker.samples.map(({ id }) => id))) {
    shown.forEach(player.forget);
    $(".samples", card).replaceChildren(...speaker.samples.map(makeSample));
  }
  return card;
}

function makeSample(clip) {
  const sample = fromTemplate("sample");
  sample.clip = clip;
  sample.title = clip.id;
  $(".said", sample).textContent = clip.text;
  $(".play", sample).disabled = !clip.has_sound;
  player.watch(sample);
  return sample;
}

// Any edit may change the speakers' figures, and which speakers there are.
export async function refreshSpeakers() {
  const asked = request(view);
  const page = await ask(...asked);
  if (view.tab !== "speakers" || JSON.stringify(asked) !== JSON.stringify(request(view))) return;
  const byLabel = new Map(cards.map((card) => [card.key, card]));
  const listed = page.speakers.map((speaker) =>
    fill(byLabel.get(speaker.label) ?? fromTemplate("speaker-card"), speaker),
  );
  cards
    .filter((card) => !listed.includes(card))
    .flatMap(sounds)
    .forEach(player.forget);
  showCards(page, listed, Math.max(cards.indexOf(current), 0));
}

const choose = (card, choice, verb) =>
  save({ action: "choose", fields: { speaker: card.key, choice }, what: `${verb} ${card.key}` });
const unlessDropped = (action) => (card) =>
  card.speaker.clips ? action(card) : say("This speaker is dropped already.");

export const speakers = {
  request,
  cards: (page) => page.speakers.map((speaker) => fill(fromTemplate("speaker-card"), speaker)),
  sounds,
  actions: {
    merge: (card) => nameSpeaker(card.key),
    only: unlessDropped((card) => choose(card, "only", "dropping everyone but")),
    drop: unlessDropped((card) => choose(card, "drop", "dropping")),
    keep: (card) => (card.speaker.clips ? say("This speaker is kept.") : choose(card, "keep", "keeping")),
    text: (card) => openTab("clips", { speaker: card.key }),
  },
};
