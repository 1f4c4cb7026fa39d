// The form for a new job. With the id of an earlier one, it starts from that job's request.

import { call } from "./api.js";
import { action, at, count, errorLine, field, fill, h, table } from "./dom.js";
import { choice, fileField, optionsField, uploaded } from "./inputs.js";

const SHOWN = 8; // columns of the first rows

const amount = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function sceneFacts({ width, height, extent, bands, notes }) {
  const named = bands.slice(0, 20).join(", ") + (bands.length > 20 ? ", …" : "");
  return [
    h("p", {}, `The scene has ${count(width)} × ${count(height)} pixels and ${amount(bands.length, "band")}: ${named}.`),
    h("p", { class: "aside" }, `It covers ${extent}. ${notes.join(" ")}`),
  ];
}

function tableFacts({ rows, whole, columns, label, scene }) {
  const shown = columns.filter((column, place) => place < SHOWN || column.name === label);
  const first = (shown[0]?.first ?? []).map((_, row) => shown.map((column) => column.first[row]));
  const over = whole ? "" : "over ";
  const sentence = scene
    ? `The labels have ${over}${amount(rows, "shape")} and ${amount(columns.length, "field")}.`
    : `The table has ${over}${amount(rows, "row")} and ${amount(columns.length, "column")}.`;
  const rowsTable = table(shown.map((column) => column.name), first);
  return [h("p", {}, sentence), h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "The first rows" }, rowsTable)];
}

function values({ distinct, commonest }) {
  const listed = Object.entries(commonest).map(([value, times]) => `${value} (${count(times)})`);
  return `${amount(distinct, "different value")}: ${listed.join(", ")}${distinct > listed.length ? ", …" : ""}`;
}

export async function newJobView(earlierId) {
  const earlier = earlierId ? (await call("GET", `jobs/${earlierId}`)).request : {};
  const { data: given = {}, name: oldName, task: oldTask, timeout: oldTimeout, ...oldOptions } = earlier;
  const { train, test, image, labels, aoi, label: oldLabel, ...oldData } = typeof given === "object" && !Array.isArray(given) ? given : { train: given };

  const kind = choice("What do you have?", { table: "A table of labelled samples", scene: "A scene, and labels on the ground" });
  const files = {
    train: fileField("Table", "CSV, Excel or Parquet, with a row for each sample.", read, train),
    image: fileField("Scene", "GeoTIFFs, Sentinel-2 zips or Landsat tars. Choose all the files at once.", read, image),
    labels: fileField("Labels", "Polygons, points or a raster. For a Shapefile, choose all its files.", read, labels),
    aoi: fileField("Area of interest", "Polygons to which the scene is cut.", read, aoi),
    test: fileField("Test set", "Labelled samples on which to assess the models. Without one, tuner holds some out.", undefined, test),
  };
  const facts = h("div", { class: "facts", "aria-live": "polite" });
  const label = field("Label", h("select"), "The column that the model is to predict.");
  const name = field("Name", h("input", { maxlength: 200, value: oldName }), "By default that of the file.");
  const task = choice("The label is", { "": "As tuner finds it", classification: "A class", regression: "A quantity" });
  const timeout = field("Time limit", h("input", { value: oldTimeout }), "For the whole job, such as 10m or 2h.");
  const options = optionsField("As tuner's messages suggest them, such as --ignore 0 --blocks 2km.");
  const error = errorLine();
  const more = h("details", { open: Boolean(earlierId) }, h("summary", {}, "More settings"), files.test, files.aoi, task, timeout, options);
  kind.control.value = image ? "scene" : "table";
  task.control.value = oldTask ?? "";
  label.hidden = true;
  const simple = Object.entries({ ...oldOptions, ...oldData }).filter(([, value]) => typeof value !== "object");
  options.write(Object.fromEntries(simple));

  const needed = () => (kind.control.value === "table" ? ["train"] : ["image", "labels"]);
  function named(keys) {
    const chosen = keys.filter((key) => !files[key].hidden && files[key].paths.length);
    return Object.fromEntries(chosen.map((key) => [key, key === "aoi" ? files[key].paths[0] : files[key].paths]));
  }

  // The field whose file a message names, or else whose subject it starts with.
  function culprit(message, otherwise) {
    const says = (path) => message.includes(path.split("/").at(-1));
    const shown = Object.values(files).filter((node) => !node.hidden).reverse();
    const place = { name, timeout, task }[message.match(/^\w+/)?.[0]] ?? shown.find((node) => node.paths.some(says)) ?? otherwise;
    if (more.contains(place)) more.open = true;
    return place;
  }

  let reading = Promise.resolve();
  let turn = 0;
  function read() {
    const isTable = kind.control.value === "table";
    for (const key of ["train", "image", "labels", "aoi"]) files[key].hidden = (key === "train") !== isTable;
    const data = named(["train", "image", "labels", "aoi"]);
    const mine = ++turn;
    label.hidden = true;
    fill(facts, (data.train || data.image) && h("p", {}, "Reading…"));
    if (!(data.train || data.image)) return;
    for (const node of Object.values(files)) node.fail(node.problem);
    reading = call("POST", "preview", data).then(
      (found) => mine === turn && describe(found),
      ({ message }) => mine === turn && (fill(facts), culprit(message, files[needed()[0]]).fail(message)),
    );
  }

  function describe(found) {
    const wanted = [label.control.value, oldLabel].find((one) => found.columns.some((column) => column.name === one));
    fill(facts, h("h2", {}, "What was read"), found.scene && sceneFacts(found.scene), found.rows !== null && tableFacts(found));
    fill(label.control, found.columns.map((column) => h("option", { value: column.name }, column.name)));
    label.hidden = !found.columns.length;
    if (label.hidden) return;
    label.control.value = wanted ?? found.label;
    label.control.onchange = () => label.hint(values(found.columns[label.control.selectedIndex]));
    label.control.onchange();
  }

  const submit = action(error, async () => {
    for (const node of [name, task, timeout, options]) node.fail();
    await uploaded(Object.values(files).filter((node) => !node.hidden));
    await reading;
    for (const key of needed()) if (!files[key].paths.length) throw at(files[key], "Choose a file here.");
    more.open ||= Boolean(options.control.value);
    const further = options.read();
    const data = named(Object.keys(files));
    if (!label.hidden) data.label = label.control.value;
    const { paths } = files[data.image?.length > 1 ? "labels" : needed()[0]]; // one band would not name a scene
    const title = name.control.value.trim() || paths[0].split("/").at(-1).replace(/(?<=.)\.\w+$/, "");
    const job = { name: title, data, task: task.control.value || undefined, timeout: timeout.control.value.trim() || undefined };
    try {
      location.hash = `#/jobs/${(await call("POST", "jobs", { ...job, ...further })).id}`;
    } catch ({ message, status }) {
      throw at(culprit(message, status === 422 && options.control.value ? options : error), message);
    }
  });

  kind.control.addEventListener("change", read);
  read();
  const form = h("form", { submit }, kind, files.train, files.image, files.labels, facts, label, name, more, h("button", {}, "Start"), error);
  return [h("h1", {}, "New job"), form];
}
