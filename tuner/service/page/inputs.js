// The controls that a new job and a prediction share.

import { upload } from "./api.js";
import { at, field, h } from "./dom.js";

// It uploads at once. `paths` is what a job names, and `ready` settles when that is known.
export function fileField(label, hint, onChange = () => {}, paths = []) {
  const node = field(label, h("input", { type: "file", multiple: true }), hint);
  const names = () => node.paths.map((path) => path.split("/").at(-1)).join(", ");
  async function send(files) {
    let found = [];
    let problem = "";
    try {
      found = await upload(files, node.hint);
    } catch (error) {
      problem = error.message;
    }
    if (node.control.files[0] !== files[0]) return; // others were chosen meanwhile
    node.paths = found;
    node.hint();
    node.fail((node.problem = problem));
    onChange();
  }
  node.control.addEventListener("change", () => (node.ready = send([...node.control.files])));
  node.paths = [paths].flat();
  if (node.paths.length) node.hint(`As before: ${names()}`);
  return node;
}

export async function uploaded(fields) {
  for (const node of fields) {
    await node.ready;
    if (node.problem) throw at(node, node.problem);
  }
}

export function choice(label, options, hint) {
  const entries = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return field(label, h("select", {}, entries), hint);
}

// Options as tuner's messages spell them, so that one can be typed in as it was suggested.
export function optionsField(hint) {
  const node = field("Further options", h("input", { autocapitalize: "none", spellcheck: "false" }), hint);
  node.read = () => {
    const [start, ...parts] = ` ${node.control.value}`.split(/\s--(?=[a-z])/);
    if (start.trim()) throw at(node, "Start each option with two hyphens, as in the example.");
    const entries = parts.map((part) => {
      const [, key, text] = part.trim().match(/^([\w-]+)[\s=]*(.*)$/);
      const value = text.replace(/^(["'])(.*)\1$/, "$2");
      return [key === "strategy" ? "strategies" : key.replaceAll("-", "_"), value || true];
    });
    return Object.fromEntries(entries);
  };
  node.write = (options) => {
    const parts = Object.entries(options).map(([key, value]) => `--${key.replaceAll("_", "-")} ${value === true ? "" : value}`);
    node.control.value = parts.join(" ").trim();
  };
  return node;
}
