// A key is a Uint8Array here, since it need not be text.

import { html } from "./dom.js";

const encoder = new TextEncoder();
const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const hex = (byte) => byte.toString(16).padStart(2, "0");

export const fromText = (text) => encoder.encode(text);

export const fromBase64 = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));

// fromReport reads the key of an object of the API.
export const fromReport = (report) => (report.key_base64 ? fromBase64(report.key_base64) : fromText(report.key ?? ""));

// fromEscaped reads text in which \xNN stands for a byte.
export const fromEscaped = (text) =>
  Uint8Array.from(text.split(/\\x([0-9a-f]{2})/i).flatMap((part, i) => (i % 2 ? [parseInt(part, 16)] : [...fromText(part)])));

export const toHex = (bytes) => Array.from(bytes, hex).join(" ");
export const forURL = (key) => Array.from(key, (byte) => `%${hex(byte)}`).join("");

// characterAt returns the character at key[i], or null if it is not valid UTF-8
// or would be invisible, as controls and changes of direction are.
function characterAt(key, i) {
  const length = Math.max(1, Math.clz32(~(key[i] << 24)));
  try {
    const character = strict.decode(key.subarray(i, i + length));
    return /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u.test(character) ? null : character;
  } catch {
    return null;
  }
}

// runs splits a key into runs of text and runs of escaped bytes.
function runs(key) {
  const out = [];
  for (let i = 0; i < key.length; ) {
    const character = characterAt(key, i);
    const escaped = character === null;
    if (out.at(-1)?.escaped !== escaped) out.push({ escaped, text: "" });
    out.at(-1).text += character ?? `\\x${hex(key[i])}`;
    i += escaped ? 1 : fromText(character).length;
  }
  return out;
}

export const toText = (key) => runs(key).map((run) => run.text).join("");

// Escapes are marked, so that the byte \xff differs from those four characters.
const marked = (key) => runs(key).map((run) => (run.escaped ? html("span", { class: "escape" }, run.text) : run.text));

export const keyLabel = (key) => html("span", { class: "key" }, marked(key));

// The button's value makes it differ from that of any other key, so show never reuses it for one.
export function keyButton(key, pick) {
  const button = html("button", { class: "key", type: "button", value: forURL(key) }, marked(key));
  button.addEventListener("click", () => pick(key));
  return button;
}
