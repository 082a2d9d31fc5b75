// What every part of the page shares. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

// h("p.muted", "text", child): a tag with classes. Children that are false, null or "" are left out.
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

export function button(name, text, action) {
  const node = h(name, text);
  node.addEventListener("click", action);
  return node;
}

// Leaves what has not changed alone, so that a refresh takes away neither focus nor a selection.
export function fill(target, ...children) {
  const fresh = target.cloneNode(false);
  fresh.append(...children.flat(2).filter(Boolean));
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const item = (title, aside, ...details) => h("div.item", h("div.line", title, aside), ...details);
export const note = (...parts) => h("p.muted", parts.filter(Boolean).join(" · "));

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const count = (value, thing) => `${number(value)} ${thing}${value === 1 ? "" : "s"}`;
export const when = (moment) => new Date(moment).toLocaleString("sv");

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${number(seconds / size)} ${unit}`;
}

export const session = { key: sessionStorage.getItem("kappadex") };

export function signOut() {
  sessionStorage.removeItem("kappadex");
  location.reload();
}

export async function call(path, body) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${session.key}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(45_000),
  }).catch(() => {
    throw new Error("kappadex does not answer.");
  });
  if (response.ok) return response.json();
  if (response.status === 401 && session.grant) signOut();
  const answer = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  throw new Error(answer.message);
}
