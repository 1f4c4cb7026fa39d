// Signing in, and which view an address shows.

import { call } from "./api.js";
import { action, field, fill, h } from "./dom.js";
import { jobView } from "./job.js";
import { filesView, jobsView } from "./lists.js";
import { newJobView } from "./new.js";

const [main, nav, trouble] = ["main", "nav", "#trouble"].map((name) => document.querySelector(name));
let user = null;
let leaving = new AbortController();

function signInView() {
  const input = h("input", { type: "password", autocomplete: "current-password", required: true });
  const token = field("Token", input, "Whoever runs this service can give you one.");
  const submit = action(token, async () => {
    await call("POST", "session", { token: input.value });
    user = await call("GET", "session");
    await show();
  });
  return [h("h1", {}, "Sign in"), h("form", { submit }, token, h("button", {}, "Sign in"))];
}

async function view(signal) {
  const [, kind, id] = location.hash.match(/^#\/(\w*)\/?(\w*)/) ?? [];
  if (!user) return signInView();
  if (kind === "jobs" && id) return jobView(id, signal);
  if (kind === "new") return newJobView(id);
  return kind === "files" ? filesView(signal) : jobsView(user, signal);
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  fill(trouble);
  nav.hidden = !user;
  const content = await view(signal).catch((error) => h("h1", {}, error.message));
  if (signal.aborted) return;
  fill(main, content);
  const heading = main.querySelector("h1");
  document.title = `${heading.textContent} – tuner`;
  heading.tabIndex = -1;
  (user ? heading : main.querySelector("input")).focus();
}

function signedOut() {
  if (!user) return;
  user = null;
  show();
}

nav.querySelector("button").addEventListener("click", () =>
  call("DELETE", "session").then(signedOut, (error) => fill(trouble, error.message)),
);
addEventListener("signedout", signedOut);
addEventListener("hashchange", show);
user = await call("GET", "session").catch(() => null);
show();
