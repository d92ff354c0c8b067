// Requests to the server. A refusal becomes an error that holds the server's sentence.

export class Refusal extends Error {}
export class Unreachable extends Error {}

function unreachable() {
  throw new Unreachable();
}

// The body and the headers of the answer.
async function request(path, options) {
  const response = await fetch(path, options).catch(unreachable);
  const content = await response.blob().catch(unreachable);
  if (response.status === 403) unreachable(); // a later run has the port, with another token
  if (!response.ok) throw new Refusal(await content.text());
  return { content, headers: response.headers };
}

const parsed = async ({ content }) => JSON.parse(await content.text());
const withQuery = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const get = (path, query) => request(withQuery(path, query)).then(parsed);

export function send(method, path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method, headers, body: JSON.stringify(body) }).then(parsed);
}

// A picture or a map, with what the server says of the window that it covers.
export async function getView(path, query) {
  const { content, headers } = await request(withQuery(path, query));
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
