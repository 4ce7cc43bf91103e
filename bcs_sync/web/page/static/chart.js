// A small line chart of the last hour, with one line for each target.

import { h } from "./dom.js";
import { outdated } from "./server.js";
import { clock, t } from "./words.js";

const [WIDTH, HEIGHT] = [600, 100];
const SPANS = [600, 1800, 3600];

/** @param {Overview} overview @param {"staleness" | "pending"} measure @param {number[]} ceilings round values
 * @param {(value: number) => string} write */
export function chart({ trends, time: now }, measure, ceilings, write) {
  const span = SPANS.find((each) => each >= now - (trends[0]?.time ?? now)) ?? 3600;
  const samples = trends.filter(({ time }) => now - time <= span);
  const targets = [...new Set(samples.flatMap((each) => Object.keys(each.pending)))];
  const worst = Math.max(0, ...samples.flatMap((each) => Object.values(each[measure])));
  const ceiling = ceilings.find((each) => each >= worst) ?? worst;
  const x = (/** @type {number} */ time) => Math.round(WIDTH * (1 - (now - time) / span));
  const y = (/** @type {number} */ value) => (HEIGHT * (1 - value / ceiling)).toFixed(1);

  const lines = targets.map((target, index) => {
    // A time without a reading is a gap, and not a zero.
    const steps = samples.map(({ time, [measure]: values }, n) =>
      target in values
        ? `${target in (samples[n - 1]?.[measure] ?? {}) ? "L" : "M"}${x(time)},${y(values[target])}h0`
        : ""
    );
    return h(`path.line.series-${index % 4}`, { d: steps.join(""), "data-key": target });
  });
  const readings = samples.map(({ time, [measure]: values }, n) => {
    const text = [
      clock(time * 1000).slice(11),
      ...Object.entries(values).map(([name, each]) => `${name}: ${write(each)}`),
    ];
    const left = x(samples[n - 1]?.time ?? time - 15);
    return h("rect", { x: left, width: x(time) - left, height: HEIGHT }, h("title", {}, text.join("\n")));
  });
  const label = t("At most {value} in the last {n} minutes", { value: write(worst), n: span / 60 });
  const grid = [0, HEIGHT / 2, HEIGHT].map((at) => h("line", { x2: WIDTH, y1: at, y2: at }));
  const legend = targets.map((target, index) => {
    const value = outdated() ? undefined : samples.at(-1)?.[measure][target];
    return h(
      `li.series-${index % 4}`,
      {},
      h("span", {}, target, " ", h("b", {}, value === undefined ? "–" : write(value))),
    );
  });
  const box = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  return h(
    "div.chart",
    {},
    h("ul.legend", {}, legend),
    h("div.scale", { "aria-hidden": "true" }, [ceiling, ceiling / 2, 0].map((each) => h("span", {}, write(each)))),
    h("svg", { ...box, role: "img", "aria-label": label }, grid, readings, lines),
    h(
      "div.times",
      { "aria-hidden": "true" },
      [span, span / 2, 0].map((seconds) => h("span", {}, clock((now - seconds) * 1000).slice(11, 16))),
    ),
  );
}
