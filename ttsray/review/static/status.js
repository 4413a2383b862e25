// What every answer of the server says of the whole dataset: the header, the tabs, the filters' choices, the notices.

import { $, counted, duration, numeral } from "./dom.js?token={token}";

const MARK_NAMES = { any: "Any flag", corrected: "Corrected", dropped: "Dropped" };
const SORT_NAMES = {
  quality: "Lowest quality",
  "-second_voice": "Second voices",
  "-cer": "Least like the book",
  "-duration_s": "Longest",
  duration_s: "Shortest",
};
const STOPPED =
  "The server has stopped. What was saved is in the file. Run ttsray review again, and open its new address.";

export let known = {};

export function showStatus(status) {
  const notes = status?.notes ?? [STOPPED];
  $("#notes").textContent = notes.join("\n");
  $("#notes").hidden = !notes.length;
  if (!status) return;
  $("#command").textContent = status.command;
  $("#lost").hidden = !status.lost;
  $("#lost span").textContent =
    `Your edits of ${counted(status.lost, "clip")} are no longer in the file. A spreadsheet may have saved an older copy.`;
  if (status.version !== known.version) showCounts(status);
  known = status;
}

function showCounts(status) {
  const rejected = Object.values(status.reasons).reduce((sum, count) => sum + count, 0);
  document.title = $("#name").textContent = `Review ${status.dataset.split("/").pop()}`;
  const wrong = status.wrong ? `; flags keep ${numeral(status.wrong)} of them from trainers` : "";
  $("#totals").textContent = `${counted(status.kept, "clip")} kept, ${duration(status.kept_s)}${wrong}`;
  for (const [tab, count] of Object.entries({ speakers: status.speaker_count, clips: status.rows, rejected })) {
    $(`#tabs [data-do=${tab}] span`).textContent = numeral(count);
  }
  const withCount = ([value, count]) => [value, `${MARK_NAMES[value] ?? value} (${numeral(count)})`];
  offer($("#flag"), [["", `All clips (${numeral(status.rows)})`], ...Object.entries(status.flags).map(withCount)]);
  offer($("#reason"), [["", `Any reason (${numeral(rejected)})`], ...Object.entries(status.reasons).map(withCount)]);
  offer($("#sort"), [["", "Flagged, or by id"], ...status.sorts.map((sort) => [sort, SORT_NAMES[sort]])]);
  $("#labels").replaceChildren(...status.speakers.map(([label, count]) => new Option(counted(count, "clip"), label)));
}

function offer(select, choices) {
  const chosen = select.value;
  select.replaceChildren(...choices.map(([value, name]) => new Option(name, value)));
  setFilter(select, chosen);
}

// A list may go by a flag that no clip has any more.
export function setFilter(control, value) {
  control.value = value;
  if (control.value !== value) control.add(new Option(`${value} (0)`, value, true, true));
}
