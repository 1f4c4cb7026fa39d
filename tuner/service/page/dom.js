// Building blocks. Text only ever becomes text nodes, so nothing that a user wrote can be markup.

const SVG = new Set(["svg", "path", "text"]);

export function h(tag, attributes = {}, ...children) {
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((one) => one || one === 0));
}

// What a terminal shows between backticks is a command.
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));

// A part that is drawn again only when its data change, so that focus and selections stay.
export function live(draw, attributes = {}) {
  const node = h("div", attributes);
  let last;
  node.show = (data) => {
    if (last === (last = JSON.stringify(data))) return;
    const focused = node.contains(document.activeElement) && document.activeElement;
    fill(node, draw(data));
    if (!focused) return;
    const controls = [...node.querySelectorAll("a, button")];
    const same = controls.find((one) => one.href === focused.href && one.textContent === focused.textContent);
    (same ?? controls[0])?.focus();
  };
  return node;
}

let fields = 0;

// A control with its label, its hint, and the place for its error.
export function field(label, control, hint = "") {
  const id = `field-${++fields}`;
  const error = h("p", { class: "error", id: `${id}-error`, role: "alert" });
  const aside = h("p", { class: "aside", id: `${id}-hint` }, hint);
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  const node = h("div", { class: "field" }, h("label", { for: id }, label), control, aside, error);
  return Object.assign(node, {
    control,
    hint: (text = hint) => fill(aside, text),
    fail(message = "") {
      fill(error, message);
      control.setAttribute("aria-invalid", Boolean(message));
    },
  });
}

export function errorLine() {
  const node = h("p", { class: "error", role: "alert" });
  return Object.assign(node, { fail: (message = "") => fill(node, message) });
}

// A handler that runs once at a time, and shows its failure at `place`.
export function action(place, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    place.fail();
    try {
      await work();
    } catch (error) {
      (error.place ?? place).fail(error.message);
      error.place?.control?.focus();
    } finally {
      busy = false;
    }
  };
}

export const at = (place, message) => Object.assign(new Error(message), { place });

export function table(headings, rows, attributes = {}) {
  const head = h("tr", {}, headings.map((title) => h("th", { scope: "col" }, title)));
  const body = rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))));
  return h("table", attributes, h("thead", {}, head), h("tbody", {}, body));
}

export const badge = (state) => h("span", { class: `state ${state}` }, state);
export const count = (number) => number.toLocaleString("en");

const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const when = (time) => DATES.format(new Date(time));

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["bytes", "kB", "MB", "GB"][power]}`;
}
