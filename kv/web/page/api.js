// Requests to the port that served the page.

const tokenItem = "pogokv-token";
let token = "";

// Storage throws where the browser blocks it. The token then lasts until a reload.
try {
  token = sessionStorage.getItem(tokenItem) ?? "";
} catch {}

export const hasToken = () => token !== "";

export function setToken(text) {
  token = text;
  try {
    sessionStorage.setItem(tokenItem, token);
  } catch {}
}

// A version may have more digits than a number holds, so it is kept as text.
const keepVersions = (name, value, context) => (name === "version" ? context?.source ?? String(value) : value);

// get returns the JSON at path, or throws an Error with the reply's status and code.
export async function get(path) {
  const response = await fetch(path, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(12000),
  });
  if (response.ok) return JSON.parse(await response.text(), keepVersions);
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `HTTP status ${response.status}`), { status: response.status, code: body.code });
}
