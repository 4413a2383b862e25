// Requests to the server, one at a time, so that quick keys act in the order in which they were pressed.

export const token = new URLSearchParams(location.search).get("token");
export const address = (path, query = {}) => `${path}?${new URLSearchParams({ token, ...query })}`;

export class Unreachable extends Error {}

// `shown` gives the ids of the clips on the page, and `answered` gets each answer, or null for none.
export const hooks = { shown: () => [], answered: () => {} };

let queue = Promise.resolve();
let waiting = 0;

export const isIdle = () => waiting === 0;

export function inTurn(work) {
  waiting++;
  const result = queue.then(work).finally(() => waiting--);
  queue = result.catch(() => {});
  return result;
}

export async function call(action, fields = {}) {
  const body = JSON.stringify({ shown: hooks.shown(), ...fields });
  const response = await fetch(address(`api/${action}`), { method: "POST", body }).catch(() => null);
  if (!response || response.status === 403) {
    hooks.answered(null);
    throw new Unreachable("That did not reach the server.");
  }
  if (!response.headers.get("Content-Type")?.includes("json")) throw new Error(await response.text());
  const answer = await response.json();
  hooks.answered(answer);
  if (answer.error) throw new Error(answer.error);
  return answer;
}

export const ask = (action, fields) => inTurn(() => call(action, fields));
