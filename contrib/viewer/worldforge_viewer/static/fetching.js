// Asking the server. Its errors are plain sentences, fit to be shown.

export async function ask(address) {
  const response = await fetch(address).catch(() => {
    throw new Error("The viewer does not answer. Is `wf view` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export function showProblem(notice, error) {
  notice.textContent = error?.message ?? "";
  notice.hidden = !error;
}
