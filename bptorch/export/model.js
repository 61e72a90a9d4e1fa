"use strict";
// The model's arithmetic: model/operations.py in JavaScript.

const model = JSON.parse(document.getElementById("model").textContent, (key, value) => {
  const packed = value?.f4 ?? value?.f8;
  if (packed === undefined) return value;
  const { buffer } = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return Float64Array.from(new (value.f4 === undefined ? Float64Array : Float32Array)(buffer));
});

const clip = (x, low, high) => Math.min(Math.max(x, low), high);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const tanh = (x) => 1 - 2 / (Math.exp(2 * x) + 1); // several times faster than Math.tanh

function dot(a, start, b) {
  let total = 0;
  for (let k = 0; k < b.length; k++) total += a[start + k] * b[k];
  return total;
}

function normalise(y) {
  const total = sum(y);
  for (let j = 0; j < y.length; j++) y[j] /= total;
}

// Value j of an operation, from its source x and its constants a and b.
const VALUES = {
  fill: (j, x, a) => (Number.isNaN(x[j]) ? a[j] : x[j]),
  empty: (j, x) => +Number.isNaN(x[j]),
  indicator: (j, x, a, b) => (x[j] >= 0 ? (x[j] === a[j]) - b[j] : 0),
  standardise: (j, x, a, b) => (x[j] - a[j]) / b[j],
  rescale: (j, x, a, b) => x[j] * a[j] + b[j],
  clip: (j, x, a, b) => clip(x[j], a[j], b[j]),
  linear: (j, x) => x[j],
  square: (j, x) => x[j] * x[j],
  log: (j, x, a) => Math.log(Math.max(x[j], a[j])),
  exp: (j, x) => Math.exp(x[j]),
  tanh: (j, x) => tanh(x[j]),
  sigmoid: (j, x) => 1 / (1 + Math.exp(-x[j])),
  take: (j, x, a) => x[a[j]],
  dense: (j, x, a, b) => b[j] + dot(a, j * x.length, x),
};
const VECTORS = {
  sum: (y, xs) => y.forEach((_, j) => (y[j] = xs.reduce((total, x) => total + x[j], 0))),
  join: (y, xs) => xs.reduce((start, x) => (y.set(x, start), start + x.length), 0),
  normalise: (y, [x]) => (y.set(x), normalise(y)),
  smallest: (y, [x]) => (y[0] = Math.min(...x)),
  softmax(y, [x]) {
    const top = Math.max(...x);
    x.forEach((value, j) => (y[j] = Math.exp(value - top)));
    normalise(y);
  },
};

function compiled(operations) {
  const values = operations.map(([, , , width]) => new Float64Array(width));
  const steps = operations.slice(1).map(([kind, sources, [a, b]], i) => {
    const y = values[i + 1];
    const xs = sources.map((source) => values[source]);
    const value = VALUES[kind];
    const x = xs[0];
    if (!value) return () => VECTORS[kind](y, xs);
    return () => {
      for (let j = 0; j < y.length; j++) y[j] = value(j, x, a, b);
    };
  });
  return (row) => {
    values[0].set(row);
    for (const step of steps) step();
    return values.at(-1).slice();
  };
}

// A row has a number for each input: NaN if it is empty, and a category's position.
const valuesOf = compiled(model.operations);
const squaredDistanceOf = model.distance && compiled(model.distance);
const allBoundsOf = model.interval && compiled(model.interval.operations);

// A row's distance from the training rows. Above 1 is far.
const distanceOf = (row) => (squaredDistanceOf ? Math.sqrt(squaredDistanceOf(row)[0]) : 0);

// The lower and the upper bound of each output, or NaNs.
function boundsOf(row, values) {
  const bounds = allBoundsOf ? allBoundsOf([...row, ...values]) : [];
  return Array.from(values, (_, k) => [bounds[k] ?? NaN, bounds[values.length + k] ?? NaN]);
}

// The linear constraint of the training rows that this row violates most, or -1.
function brokenLimit(row) {
  if (!model.limits) return -1;
  const { columns, weights, low, high, totals } = model.limits;
  const all = model.inputs.flatMap((item, i) => {
    if (item.kind === "category") return item.categories.map((_, k) => (row[i] >= 0 ? +(row[i] === k) : NaN));
    return item.kind === "number" ? [(row[i] - item.low) / (item.high - item.low)] : [];
  });
  const units = columns.map((column) => all[column]);
  let worst = -1;
  let furthest = 1;
  for (let limit = 0; limit < low.length && !(limit === totals[0] && worst >= 0); limit++) {
    const value = dot(weights, limit * units.length, units);
    const excess =
      Math.max(low[limit] - value, value - high[limit]) / (0.15 * (high[limit] - low[limit]) + 0.002);
    if (excess > furthest) [worst, furthest] = [limit, excess];
  }
  return worst;
}

function warningOf(row, values) {
  const crossed = model.naturalLimits.filter(([k, side, limit]) => side * (values[k] - limit) > 0);
  return [inputWarningOf(row), ...crossed.map((limit) => `The predicted ${limit[3]}.`)].join(" ").trim();
}

function inputWarningOf(row) {
  const named = (test) => model.inputs.filter((item, i) => item.kind !== "unused" && test(item, row[i]));
  const listed = (items) =>
    items
      .slice(0, 8)
      .map((item) => item.name)
      .join(", ") + (items.length > 8 ? ", …" : "");
  const found = [
    ["Outside the training range", named((item, x) => x < item.low || x > item.high)],
    ["Empty or a code for no reading, so taken as the average", named((_, x) => Number.isNaN(x))],
    ["Unseen category, so taken as the average", named((item, x) => item.kind === "category" && x < 0)],
  ].filter(([, items]) => items.length);
  if (found.length) return found.map(([problem, items]) => `${problem}: ${listed(items)}.`).join(" ");
  const limit = brokenLimit(row);
  if (limit >= 0) {
    const [positions, ...ends] = model.about[limit];
    const names = listed(positions.map((i) => model.inputs[i]));
    if (!ends.length) return `No training row had such a combination of ${names}.`;
    const [total, low, high] = [sum(positions.map((i) => row[i])), ...ends].map((x) => +x.toPrecision(5));
    const range = low === high ? low : `${low} to ${high}`;
    return `The total of ${names} is ${total}. The training rows had ${range}.`;
  }
  return distanceOf(row) > 1 ? "Far from all training rows, though each value is in range." : "";
}
