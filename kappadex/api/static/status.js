// What an admin key sees: the figures, the sources, the generations and the failures.

import { showCurves } from "./curves.js";
import { documentLink } from "./documents.js";
import { badge, button, byId, call, count, duration, fill, h, item, note, number, when } from "./page.js";

const REFRESH_MS = 2000;
const FAILURES_SHOWN = 20;

export async function followStatus() {
  for (;;) {
    await refresh();
    do await new Promise((wake) => setTimeout(wake, REFRESH_MS));
    while (document.hidden);
  }
}

async function refresh() {
  try {
    const [status, curves] = await Promise.all([call("status"), call("curves")]);
    showHealth(status);
    showTiles(status);
    showCurves(curves);
    fill(byId("sources"), status.sources.map(source), !status.sources.length && note("None is configured. Documents come through the API."));
    fill(byId("generations"), status.generations.map((each) => generation(each, status)).reverse());
    fill(byId("failures"), status.failed ? failures(await call(`failures?limit=${FAILURES_SHOWN}`)) : note("Nothing has failed."));
  } catch (error) {
    fill(byId("health"), badge("red", "Not connected"));
    fill(byId("notices"), h("p.notice.red", `${error.message} What is shown may be out of date.`));
  }
}

function showHealth(status) {
  const problems = status.problems.map(({ part, cause }) => `${part}: ${cause}`);
  if (!status.indexing) problems.push("No process is indexing.");
  for (const check of ["verify", "drill"]) {
    if (status[`last_${check}`]?.passed === false) problems.push(`The last ${check} found differences. Run kappadex ${check} to see them.`);
  }
  const unwell = problems.length || status.sources.some((each) => each.error);
  fill(
    byId("health"),
    status.breaches.length ? badge("red", "Objective missed") : unwell ? badge("amber", "Needs attention") : badge("green", "Objectives met"),
  );
  fill(
    byId("notices"),
    status.breaches.map((text) => h("p.notice.red", text)),
    problems.map((text) => h("p.notice.amber", text)),
    status.rebuild_needed.length && h("p.notice.blue", `A rebuild would apply: ${status.rebuild_needed.join("; ")}`),
  );
}

function showTiles(status) {
  const tile = (name, value, detail, tone) => h("div", h("dt", name), h(tone ? `dd.${tone}` : "dd", value), h("dd.muted", detail));
  const check = (name, last) => {
    if (!last) return tile(name, "Never", "not run yet");
    const [verdict, tone] = !last.passed ? ["Failed", "red"] : last.overdue ? ["Overdue", "amber"] : ["Passed"];
    return tile(name, verdict, when(last.at).slice(0, -3), tone);
  };
  const waited = Math.max(status.oldest_pending_seconds, status.oldest_unaccepted_seconds);
  fill(
    byId("tiles"),
    tile("Documents", number(status.documents), count(status.chunks, "chunk")),
    tile("Waiting", number(status.pending + status.lag_events), waited ? `for up to ${duration(waited)}` : "all caught up"),
    tile("Failed", number(status.failed), status.failed ? "parked, with reasons" : "nothing parked", status.failed && "red"),
    tile("Not mirrored", number(status.mirror_lag_events), `of ${count(logged(status), "event")}`),
    check("Last verify", status.last_verify),
    check("Last drill", status.last_drill),
  );
}

const logged = (status) => Object.values(status.log_position).reduce((a, b) => a + b, 0);

function source({ name, type, error, paused, problems, problem_count, skipped }) {
  const state = error ? badge("red", "Failing") : problem_count ? badge("amber", count(problem_count, "problem"))
    : paused ? badge("grey", "Paused") : type ? badge("green", "OK") : badge("grey", "Not configured");
  const left = Object.entries(skipped).map(([kind, many]) => `${number(many)} ${kind}`).join(", ");
  return item(
    h("span", h("b", name), note(type, left && `skipped ${left}`)),
    state,
    error && h("p.error", error),
    Object.entries(problems).slice(0, 3).map(([what, cause]) => note(`${what}: ${cause}`)),
  );
}

function generation(each, status) {
  const { spec, state, documents, pending, lag_events } = each;
  const [step, done, left, unit] = lag_events > pending
    ? ["Replaying", logged(status) - lag_events, lag_events, "event"]
    : ["Building", documents, pending, "document"];
  return item(
    h("span", h("b", `Generation ${each.generation}`), note(spec?.embedder.model, spec && `chunks of ${spec.chunker.max_tokens} tokens`)),
    badge({ live: "green", building: "blue" }[state] ?? "grey", state),
    state === "building"
      ? [Object.assign(h("progress"), { max: done + left || 1, value: done }), note(`${step}: ${number(done)} of ${count(done + left, unit)}`)]
      : note(count(documents, "document"), count(each.chunks, "chunk"), each.failed && `${number(each.failed)} failed`, `made ${when(each.created_at).slice(0, 10)}`),
    each.error && h("p.error", each.error),
  );
}

function failures({ documents, events, total }) {
  const more = total - documents.length - events.length;
  return [
    documents.map((each) => item(
      documentLink(each),
      button("button", "Retry", () => retry({ source: each.source, entity_id: each.entity_id })),
      h("p.error", each.reason),
      note(each.source, each.tenant !== "default" && each.tenant, `version ${each.version}`, count(each.attempts, "attempt"), when(each.at)),
    )),
    events.map((each) => item(h("b", `Event ${each.position}`), null, h("p.error", each.reason))),
    documents.length > 1 && item(note(more > 0 && `${number(more)} more`), button("button", "Retry all", () => retry({}))),
  ];
}

async function retry(chosen) {
  const outcome = await call("failures/retry", chosen).catch((error) => error);
  fill(byId("retried"), outcome.message);
  await refresh();
}
