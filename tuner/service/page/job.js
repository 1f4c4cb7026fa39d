// One job: its progress, its result, and what is done with its model.

import { call, repeat } from "./api.js";
import { action, at, badge, errorLine, field, h, live, prose, when } from "./dom.js";
import { fileField, optionsField, uploaded } from "./inputs.js";
import { Scores, scoresPart } from "./scores.js";

const isActive = ({ state }) => state === "queued" || state === "running";
const BATCH = 1000;

function progress({ steps }) {
  const open = Object.entries(steps).filter(([, { done, total }]) => done < total);
  const bar = ([title, { done, total }]) => h("label", { class: "progress" }, title, h("progress", { value: done, max: total }));
  return open.length ? open.map(bar) : h("p", { class: "aside" }, "Working…");
}

function notesPart(notes) {
  return notes.length > 0 && [h("h2", {}, "Notes"), h("ul", {}, notes.map((note) => h("li", {}, note)))];
}

function resultPart(id, { verdict, estimates }) {
  return [
    h("p", { class: "verdict" }, verdict),
    h("p", { class: "aside" }, prose(estimates)),
    h(
      "p",
      { class: "buttons" },
      h("a", { class: "button", href: `jobs/${id}/report`, target: "_blank" }, "Read the report"),
      h("a", { class: "button quiet", href: `jobs/${id}/folder` }, "Download the results"),
      h("a", { class: "button quiet", href: `jobs/${id}/model` }, "Download the model"),
    ),
  ];
}

function predictionPart(one, refresh) {
  const error = errorLine();
  const remove = action(error, () => call("DELETE", `jobs/${one.id}`).then(refresh));
  const address = (name) => `jobs/${one.id}/outputs/${encodeURIComponent(name)}`;
  const files = one.outputs.filter((name) => !/\.(xml|qml)$/.test(name));
  return h(
    "article",
    {},
    h("h3", {}, one.name, " ", badge(one.state)),
    one.state === "running" && progress(one),
    one.error && h("p", { class: "error" }, one.error),
    one.outputs.filter((name) => name.endsWith(".png")).map((name) => h("img", { src: address(name), alt: `A preview of ${name}` })),
    one.notes.length > 0 && h("ul", { class: "aside" }, one.notes.map((note) => h("li", {}, note))),
    h(
      "p",
      { class: "buttons" },
      files.map((name) => h("a", { href: address(name) }, name)),
      one.outputs.length > 1 && h("a", { href: `jobs/${one.id}/folder` }, "All as a zip"),
      h("button", { class: "quiet", click: remove }, isActive(one) ? "Stop" : "Remove"),
    ),
    error,
  );
}

function applyForm(job, result, refresh) {
  const hasScene = Boolean(job.request.data?.image);
  const input = fileField("Table or scene", hasScene ? "Leave it empty to map the job's own scene." : "With the same columns or bands.");
  const chances = field("Also write the probabilities", h("input", { type: "checkbox" }));
  const options = optionsField("Such as --min-unit 0.5ha, --interval 0.9 or --force.");
  const error = errorLine();
  chances.hidden = result.task === "regression";
  const submit = action(error, async () => {
    options.fail();
    await uploaded([input]);
    if (!(input.paths.length || hasScene)) throw at(input, "Choose a file here.");
    await call("POST", `jobs/${job.id}/predict`, { input: input.paths, probabilities: chances.control.checked, ...options.read() });
    await refresh();
  });
  return [h("h2", {}, "Apply the model"), h("form", { submit }, input, chances, options, h("button", {}, "Apply"), error)];
}

export async function jobView(id, signal) {
  let job = await call("GET", `jobs/${id}`);
  let result = null;
  const [scores, ended, error] = [new Scores(), new Map(), errorLine()];

  const step = (name) => action(error, () => call("POST", `jobs/${id}/${name}`).then(refresh));
  const remove = action(error, async () => {
    if (!confirm(`Delete the job ${job.name}, with its result and predictions?`)) return;
    await call("DELETE", `jobs/${id}`);
    location.hash = "#/";
  });
  const parts = {
    state: live(({ state, error: reason }) => [h("p", {}, badge(state), ` Submitted ${when(job.submitted)}`), reason && h("p", { class: "error" }, reason)], { role: "status" }),
    buttons: live((state) =>
      h(
        "p",
        { class: "buttons" },
        isActive({ state }) && h("button", { click: step("cancel") }, "Cancel"),
        (state === "cancelled" || state === "failed") && h("button", { click: step("resume") }, "Resume"),
        h("a", { class: "button quiet", href: `#/new/${id}` }, "Change and run again"),
        h("button", { class: "quiet", click: remove }, "Delete"),
      ),
    ),
    progress: live((running) => running && progress(running)),
    result: live((has) => has && resultPart(id, result)),
    scores: live(scoresPart),
    apply: live((has) => has && applyForm(job, result, refresh)),
    predictions: live((all) => all.map((one) => predictionPart(one, refresh))),
    notes: live(notesPart),
  };

  async function prediction({ id: key, state }) {
    if (ended.get(key)?.state === state) return ended.get(key);
    const found = await call("GET", `jobs/${key}`);
    if (!isActive(found)) ended.set(key, found);
    return found;
  }

  let complete = false; // whether all the trials are here
  async function load() {
    job = await call("GET", `jobs/${id}`);
    if (job.state === "finished") result ??= await call("GET", `jobs/${id}/result`).catch(() => null);
    while (isActive(job) || !complete) {
      const trials = await call("GET", `jobs/${id}/trials?offset=${scores.seen}&limit=${BATCH}`);
      scores.add(trials);
      complete = !isActive(job) && trials.length < BATCH;
      if (trials.length < BATCH) break;
    }
    const predictions = await Promise.all(job.predictions.map(prediction));
    parts.state.show({ state: job.state, error: job.error });
    parts.buttons.show(job.state);
    parts.progress.show(job.state === "running" && { steps: job.steps });
    for (const name of ["result", "apply"]) parts[name].show(Boolean(result));
    parts.scores.show(scores.data);
    parts.predictions.show(predictions);
    parts.notes.show(job.notes);
  }

  // One at a time, or two would each add the same trials.
  let loading = Promise.resolve();
  function refresh() {
    return (loading = loading.then(load, load));
  }

  repeat(signal, 700, refresh);
  const { state, buttons, ...rest } = parts;
  return [h("h1", {}, job.name), state, buttons, error, Object.values(rest)];
}
