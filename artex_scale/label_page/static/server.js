// Requests to the server. Each is sent again until it is answered, and a refusal becomes an error
// that holds the server's sentence.

export class Refusal extends Error {}
export const AWAY = "The server does not answer. If it has stopped, run artex label again.";

const PATIENCE = 30_000; // milliseconds, after which an edit's request is taken for lost
const QUIET_TRIES = 4; // a second's worth, since the page takes no clicks while the server is away

// Why each request that has failed more often is still waiting.
export const waiting = { reasons: new Map(), onChange() {} };

// The body and the headers of the answer.
async function request(path, query, options = {}) {
  for (let tries = 1; ; tries++) {
    const signal = query?.edit ? AbortSignal.timeout(PATIENCE) : null;
    const response = await fetch(`${path}?${new URLSearchParams(query)}`, { ...options, signal }).catch(() => null);
    const content = await response?.blob().catch(() => null);
    const isAway = !content || response.status === 403; // a later run has the port, with another token
    if (!isAway && response.status !== 503) {
      if (waiting.reasons.delete(options)) waiting.onChange();
      if (!response.ok) throw new Refusal(await content.text());
      return { content, headers: response.headers };
    }
    if (tries > QUIET_TRIES) waiting.onChange(waiting.reasons.set(options, isAway ? AWAY : await content.text()));
    await new Promise((resolve) => setTimeout(resolve, Math.min(100 * tries, 1000)));
  }
}

const parsed = async ({ content }) => JSON.parse(await content.text());

export const get = (path, query) => request(path, query).then(parsed);

export function send(method, path, query, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, query, { method, headers, body: JSON.stringify(body) }).then(parsed);
}

// A picture or a map, with what the server says of the window that it covers.
export async function getView(path, query) {
  const { content, headers } = await request(path, query);
  return { ...JSON.parse(headers.get("Artex-View")), content };
}

// A function that runs `job`, never twice at once. Calls made meanwhile add up to one more run.
export function coalesced(job, onError) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    for (isRunning = true; isWanted; ) {
      isWanted = false;
      await job().catch(onError);
    }
    isRunning = false;
  };
}
