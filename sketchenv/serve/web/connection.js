// Requests to the server. A failure is an Error in words for a person, with the HTTP `status` if there was one.

/** Read each time, since a link that is pasted into an open tab changes the address and loads nothing. */
const token = () => new URLSearchParams(`token=${location.hash.slice(1).replaceAll("+", "%2B")}`).get("token");

const WORDS = {
  0: "The server does not answer. If it has ended, run the same command again. If that prints another address, open it.",
  401: "The server needs its token. Open the whole link that the command printed, with the part after the #.",
  409: "This page was behind another, or behind the server. Now it is up to date.",
};

export function failure(status, detail) {
  return Object.assign(new Error(WORDS[status] ?? detail), { status });
}

export async function request(path, body) {
  const headers = { "Content-Type": "application/json", ...(token() && { Authorization: `Bearer ${token()}` }) };
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const lost = () => Promise.reject(failure(0));
  const answer = await fetch(path, { headers, ...sending }).catch(lost);
  if (answer.ok) return answer.json().catch(lost);
  const { detail } = await answer.json().catch(() => ({}));
  throw failure(answer.status, detail ?? `The server failed with status ${answer.status}, which its terminal explains.`);
}
