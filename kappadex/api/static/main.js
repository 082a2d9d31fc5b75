// Asks for a key, and shows the parts that it may use. The server decides what they get.

import { openDocument, search } from "./documents.js";
import { byId, call, fill, session, signOut } from "./page.js";
import { followStatus } from "./status.js";

async function signIn(key) {
  session.key = key;
  try {
    const grant = await call("grant");
    const may = (scope) => grant.scopes.includes(scope) || grant.scopes.includes("admin");
    if (!may("read")) throw new Error("The dashboard needs a key with the scope read or admin.");
    session.grant = grant;
    sessionStorage.setItem("kappadex", key);
    for (const part of document.querySelectorAll("[data-admin]")) part.hidden = !may("admin");
    byId("as-reader").hidden = !may("impersonate");
    fill(byId("who"), [grant.name, grant.tenant].filter(Boolean).join(" · "));
    byId("sign-in").remove();
    byId("account").hidden = document.querySelector("main").hidden = false;
    if (may("admin")) followStatus();
  } catch (error) {
    byId("sign-in").hidden = false;
    fill(byId("sign-in-error"), error.message);
  }
}

const fields = (id) => Object.fromEntries(new FormData(byId(id)));

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action(fields(id));
  });
}

onSubmit("sign-in", ({ key }) => signIn(key.trim()));
onSubmit("search", search);
onSubmit("lookup", (named) => openDocument({ ...named, tenant: fields("search").tenant.trim() }));
byId("sign-out").addEventListener("click", signOut);
byId("close").addEventListener("click", () => document.querySelector("dialog").close());

if (session.key) signIn(session.key);
else byId("sign-in").hidden = false;
