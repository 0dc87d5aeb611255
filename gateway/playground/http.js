// Asks the server over HTTP. Addresses are relative, so that the page also works behind a proxy's path prefix.

export const PATIENCE_MS = 5000;
const BODY_PATIENCE_MS = 30000; // Thousands of voices may have to cross a slow link.

export class NoAnswer extends Error {
  constructor(timedOut) {
    super(timedOut ? "The server is not answering." : "Cannot reach the server.");
    this.timedOut = timedOut;
  }
}

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function ask(path, key = "") {
  // Not in the query, which proxies log. A header holds bytes, so the key goes as UTF-8.
  const bytes = Array.from(new TextEncoder().encode(key), (byte) => String.fromCharCode(byte)).join("");
  const headers = key ? { Authorization: `Bearer ${bytes}` } : {};
  const limit = new AbortController();
  let timer = setTimeout(() => limit.abort(), PATIENCE_MS);
  let response, text;
  try {
    response = await fetch(path, { headers, signal: limit.signal, cache: "no-store" });
    clearTimeout(timer);
    timer = setTimeout(() => limit.abort(), BODY_PATIENCE_MS);
    text = await response.text();
  } catch {
    throw new NoAnswer(limit.signal.aborted);
  } finally {
    clearTimeout(timer);
  }
  const body = parse(text);
  if (response.ok && body) return body;
  throw new Refused(response.status, body?.message ?? `a proxy answered in its place, with HTTP ${response.status}`);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined; // A proxy's own pages are not JSON.
  }
}
