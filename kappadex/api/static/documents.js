// Search, and one document's chunks and history.

import { badge, button, byId, call, count, fill, h, item, note, session, when } from "./page.js";

const TONES = { published: "green", failed: "red", conflict: "red", pending: "amber", accepted: "amber" };
const stateBadge = (state) => badge(TONES[state] ?? "grey", state);
const place = ({ headings, page }) => [headings.join(" › "), page && `page ${page}`];
const readers = (acl) => acl && `readers: ${acl.join(", ") || "nobody"}`;

export const documentLink = (named) => button("button.link", named.entity_id, () => openDocument(named));

// Of answers that cross, only the one that was asked for last is shown.
const asked = new Map();
async function load(target, make) {
  const mine = make().catch((error) => h("p.error", error.message));
  asked.set(target, mine);
  const content = await mine;
  if (asked.get(target) === mine) fill(target, content);
}

export function search({ query, principals, tenant }) {
  const names = principals.split(/[,，]/).map((name) => name.trim()).filter(Boolean);
  tenant = tenant.trim() || session.grant.tenant || "default";
  fill(byId("hits"), note("Searching…"));
  load(byId("hits"), async () => {
    const { hits, generation } = await call("search", { query, tenant, k: 10, principals: names.length ? names : null });
    const reader = (names.length ? names : session.grant.principals).join(", ") || "anyone in the tenant";
    return [
      note(`${count(hits.length, "hit")} for ${reader}`, `generation ${generation}`),
      hits.map((hit) => item(
        documentLink({ ...hit, tenant }),
        badge("grey", hit.score.toFixed(2)),
        h("p.text.short", hit.text),
        note(hit.source, `version ${hit.version}`, ...place(hit)),
      )),
    ];
  });
}

export function openDocument({ source, entity_id, tenant }) {
  const query = new URLSearchParams({ source, entity_id, ...(tenant && { tenant }) });
  const title = h("h2", entity_id);
  fill(byId("document"), title, note("Loading…"));
  document.querySelector("dialog").showModal();
  load(byId("document"), async () => {
    // A deleted document has a history and nothing else.
    const [history, view] = await Promise.all([call(`history?${query}&limit=100`), call(`document?${query}`).catch((error) => error)]);
    const chunks = view.chunks ?? [];
    return [
      h("h2", entity_id, view.state && stateBadge(view.state)),
      note(view.title, source, `tenant ${history.tenant}`, readers(view.acl)),
      note(view.message, ...Object.entries(view.metadata ?? {}).map(([name, value]) => `${name}: ${JSON.stringify(value)}`)),
      view.reason && h("p.error", view.reason),
      h("h3", "History"),
      history.events.map((event) => item(
        h("span", h("b", `Version ${event.revision}`), note(event.op, when(event.occurred_at), event.actor, readers(event.acl))),
        stateBadge(event.outcome),
        event.reason && note(event.reason),
        event.failure && h("p.error", event.failure),
      )),
      chunks.length && h("h3", `${count(chunks.length, "chunk")} of version ${view.published_version}`),
      chunks.map((chunk) => h("div.chunk", note(`characters ${chunk.start}–${chunk.end}`, ...place(chunk)), h("p.text", chunk.text))),
    ];
  });
}
