// Asking the server. Its errors are plain sentences, fit to be shown.

export const RETRY_MS = 2000;

// An error that may go away, so it is worth asking again.
export class Outage extends Error {}

const noAnswer = () => {
  throw new Outage("The viewer does not answer. Is `wf view` still running?");
};

// Resolves to the response and its whole body. With `anyPage`, a page of an error is no error.
export async function ask(address, { headers, anyPage = false } = {}) {
  const response = await fetch(address, { headers }).catch(noAnswer);
  const body = await response.blob().catch(noAnswer);
  if (response.ok || (anyPage && body.type.startsWith("text/html"))) return { response, body };
  throw new (response.status === 403 ? Outage : Error)(await body.text());
}

export function showProblem(notice, error) {
  notice.textContent = error?.message ?? "";
  notice.hidden = !error;
}
