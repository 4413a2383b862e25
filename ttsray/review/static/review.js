// Starts the page, and keeps what it shows in step with the server.

import { clips, fill, rejected } from "./clips.js?token={token}";
import "./commands.js?token={token}";
import { $, say } from "./dom.js?token={token}";
import * as list from "./list.js?token={token}";
import * as saving from "./saving.js?token={token}";
import * as server from "./server.js?token={token}";
import { refreshSpeakers, speakers } from "./speakers.js?token={token}";
import { known, showStatus } from "./status.js?token={token}";

const POLL_MS = 3000;

const clipCards = () => list.cards.filter((card) => card.clip);
const cardOf = (id) => clipCards().find((card) => card.key === id);
const ignore = () => {}; // the notices tell of a server that does not answer

Object.assign(list.kinds, { speakers, clips, rejected });

server.hooks.shown = () => clipCards().map((card) => card.key);
server.hooks.answered = (answer) => {
  const isChanged = answer && answer.status.version !== known.version;
  showStatus(answer?.status);
  if (!isChanged || list.listedVersion === null || answer.first !== undefined) return; // a list brings its own cards
  if (list.view.tab === "speakers") return void refreshSpeakers().catch(ignore);
  const shown = new Map(answer.shown.map((clip) => [clip.id, clip]));
  clipCards().forEach((card) => fill(card, shown.get(card.key)));
  $("#updated").hidden = known.dataset_version === list.listedVersion;
};

saving.hooks.changed = (id) =>
  cardOf(id) && !cardOf(id).classList.contains("gone") && fill(cardOf(id), cardOf(id).saved);
saving.hooks.undone = (id) => cardOf(id) && !$(".editing, dialog[open]") && list.goTo(cardOf(id));

const poll = () => document.hidden || !server.isIdle() || server.ask("status").catch(ignore);
setInterval(poll, POLL_MS);
addEventListener("focus", poll);

saving.resume();
try {
  const { status } = await server.ask("status");
  const isKnownTab = Object.hasOwn(list.kinds, list.view.tab);
  await list.list({ tab: isKnownTab ? list.view.tab : status.speaker_count > 1 ? "speakers" : "clips" });
} catch (error) {
  say(error.message, true);
}
