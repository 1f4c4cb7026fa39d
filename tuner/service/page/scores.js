// Each strategy's best score so far, as a table and as curves.

import { count, h, table } from "./dom.js";

const [WIDTH, HEIGHT, STYLES] = [400, 150, 8];
const figure = (score) => (Math.abs(score) < 10 ? score.toFixed(4) : count(+score.toPrecision(5)));

// Nested cross-validation searches once for each outer fold, so only the latest round is kept.
export class Scores {
  seen = 0;
  fold = null;
  searches = new Map();

  add(trials) {
    for (const { name, outer_fold: fold, score } of trials) {
      if (fold !== this.fold) [this.fold, this.searches] = [fold, new Map()];
      if (!this.searches.has(name)) this.searches.set(name, { name, trials: 0, steps: [] });
      const search = this.searches.get(name);
      search.trials += 1;
      if (score !== null && !(score <= search.steps.at(-1)?.[1])) search.steps.push([search.trials, score]);
    }
    this.seen += trials.length;
  }

  get data() {
    return { fold: this.fold, searches: [...this.searches.values()] };
  }
}

function chart(searches) {
  const scores = searches.flatMap(({ steps }) => steps.map(([, score]) => score)).sort((a, b) => a - b);
  const bests = searches.filter(({ steps }) => steps.length).map(({ steps }) => steps.at(-1)[1]);
  // The first, poor trials would flatten all that follows.
  const [low, high] = [Math.min(scores[scores.length >> 2], ...bests), scores.at(-1)];
  const most = Math.max(2, ...searches.map(({ trials }) => trials));
  const x = (trial) => (WIDTH * (trial - 1)) / (most - 1);
  const y = (score) => HEIGHT * (high > low ? Math.min(1, (high - score) / (high - low)) : 0.5);
  const lines = searches.map(({ steps, trials }, place) => {
    if (!steps.length) return null;
    const path = steps.map(([trial, score], step) => (step ? `H${x(trial)}V${y(score)}` : `M${x(trial)} ${y(score)}`));
    const end = x(trials > 1 ? trials : most);
    return h("path", { class: `line s${place % STYLES} ${trials > 1 ? "" : "level"}`, d: `${path.join("")}H${end}` });
  });
  const note = (left, top, anchor, text) => h("text", { x: left, y: top, "text-anchor": anchor }, text);
  return h(
    "svg",
    { viewBox: `-62 -8 ${WIDTH + 70} ${HEIGHT + 32}`, role: "img", "aria-label": "Best score against trials" },
    h("path", { class: "axis", d: `M0 -6V${HEIGHT + 4}H${WIDTH}` }),
    [note(-6, y(high) + 4, "end", figure(high)), high > low && note(-6, HEIGHT + 4, "end", figure(low))],
    [note(0, HEIGHT + 20, "start", "trial 1"), note(WIDTH, HEIGHT + 20, "end", count(most))],
    lines,
  );
}

export function scoresPart({ fold, searches }) {
  if (!searches.some(({ steps }) => steps.length)) return null;
  const row = ({ name, trials, steps }, place) => [
    [h("i", { class: `key s${place % STYLES}` }), name],
    count(trials),
    steps.length ? figure(steps.at(-1)[1]) : "none yet",
  ];
  const round = fold === null ? "" : ` These are of outer fold ${fold + 1}; each fold is searched in turn, and then all the samples.`;
  return [
    h("h2", {}, "Best score so far"),
    h("p", { class: "aside" }, `Scores are cross-validated. Higher is better, so an error has a minus sign.${round}`),
    h("div", { class: "pair" }, table(["Strategy", "Trials", "Best score"], searches.map(row)), chart(searches)),
  ];
}
