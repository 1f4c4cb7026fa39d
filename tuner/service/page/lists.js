// The lists of jobs and of uploads.

import { call, repeat } from "./api.js";
import { action, badge, errorLine, h, live, size, table, when } from "./dom.js";

const PAGE = 50;

export function jobsView(user, signal) {
  let limit = PAGE;
  const more = h("button", { class: "quiet", hidden: true, click: () => ((limit += 4 * PAGE), load()) }, "Show more");
  const list = live((jobs) => {
    if (!jobs.length) return h("p", {}, "There is no job yet. Start one with a table, or with a scene and its labels.");
    const owners = user.admin && jobs.some((job) => job.owner !== user.name);
    const row = (job) => [
      h("a", { href: `#/jobs/${job.id}` }, job.name),
      badge(job.state),
      ...(owners ? [job.owner] : []),
      when(job.submitted),
    ];
    return table(["Job", "State", ...(owners ? ["Owner"] : []), "Submitted"], jobs.map(row));
  });
  async function load() {
    const jobs = await call("GET", `jobs?limit=${Math.min(limit + 1, 10_000)}`);
    list.show(jobs.slice(0, limit));
    more.hidden = jobs.length <= limit;
  }
  repeat(signal, 2000, load);
  return [h("h1", {}, "Jobs"), h("p", {}, h("a", { class: "button", href: "#/new" }, "Start a job")), list, more];
}

export function filesView(signal) {
  function row({ name, owner, uploaded, files }) {
    const names = files.map((file) => file.path.split("/").at(-1));
    const shown = names.slice(0, 4).join(", ") + (names.length > 4 ? ` and ${names.length - 4} more` : "");
    const error = errorLine();
    const click = action(error, async () => {
      if (!confirm(`Delete ${shown}? A job that used this keeps its result, but cannot go on or map its own scene.`)) return;
      await call("DELETE", `files/${encodeURIComponent(name)}${owner ? `?owner=${encodeURIComponent(owner)}` : ""}`);
      await load();
    });
    const total = size(files.reduce((sum, file) => sum + file.size, 0));
    const button = h("button", { class: "quiet", "aria-label": `Delete ${shown}`, click }, "Delete");
    return [[shown, owner && ` (${owner})`, error], total, when(uploaded), button];
  }
  const list = live((folders) =>
    folders.length ? table(["Files", "Size", "Uploaded", ""], folders.map(row)) : h("p", {}, "Nothing is uploaded."),
  );
  const load = async () => list.show(await call("GET", "files"));
  repeat(signal, 10_000, load);
  return [h("h1", {}, "Files"), list];
}
