// The page. After a change, the prediction is shown at once. The curves and the map are computed in short
// slices of time, one in each animation frame.

const SLICE = 8;
const CURVE_POINTS = 31;
const MAP_GRIDS = [11, 41];
const MAP_PIXELS = 480;
const MOST_PASTED = 20000;
const MOST_SHOWN = 200;
const VIRIDIS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const byId = (id) => document.getElementById(id);
const used = model.inputs.map((_, i) => i).filter((i) => model.inputs[i].kind !== "unused");
const numeric = used.filter((i) => model.inputs[i].kind === "number");
const [mixed, mixedTotal] = model.mixture;
const level = model.interval ? `${100 * model.interval.level}%` : "";
const cards = new Map();
let touched = [];
let point;
let output = model.classes ? model.outputs.length - 1 : 0;
let axis;

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A value as text, rounded to so many significant digits of the quantity's range.
function shown(value, range, digits = 4) {
  const places = digits - 1 - Math.floor(Math.log10(Math.min(range || Infinity, Math.abs(value) || 1)));
  if (!Number.isFinite(value)) return "";
  return places > 12 || Math.abs(value) >= 1e15
    ? (+value.toExponential(digits - 1)).toExponential()
    : String(+value.toFixed(Math.max(places, 0)));
}

function written(item, value, digits = 4) {
  if (Number.isNaN(value)) return "";
  if (item.kind === "category") return item.categories[value];
  if (!item.date) return shown(value, item.high - item.low, digits);
  return new Date(DAY_ZERO + Math.round(value * 86400) * 1000).toISOString().slice(0, value % 1 ? 19 : 10);
}

function ticks(low, high, count) {
  const rough = (high - low) / count || Math.abs(low) / count || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from(
    { length: Math.max(Math.ceil(high / step) - first, 1) + 1 },
    (_, k) => +((first + k) * step).toPrecision(14),
  );
}

const along = (item, fraction) => item.low + fraction * (item.high - item.low);
// The value as it is shown, so that the prediction is for what the reader sees.
const tidy = (item, value) =>
  item.categories
    ? value
    : clip(item.whole ? Math.round(value) : +shown(value, item.high - item.low), item.low, item.high);
const fractionOf = (item, value) => (value - item.low) / (item.high - item.low);

// The current point with some inputs changed. A mixture's other inputs are adjusted to keep its total.
// Those that the user never set change first, in proportion to the room left in their ranges. Then the others
// change, the least recently set first.
function moved(...changes) {
  const row = point.slice();
  const others = mixed.filter((i) => changes.every(([changed]) => changed !== i));
  for (const [i, value] of changes) row[i] = value;
  if (!byId("keep").checked || (changes.length && others.length === mixed.length)) return row;
  for (const parts of [
    others.filter((i) => !touched.includes(i)),
    ...touched.filter((i) => others.includes(i)).map((i) => [i]),
  ]) {
    const lacking = mixedTotal - sum(mixed.map((i) => row[i]));
    const room = parts.map((i) => model.inputs[i][lacking > 0 ? "high" : "low"] - row[i]);
    parts.forEach((i, k) => (row[i] += room[k] * (clip(lacking / sum(room), 0, 1) || 0)));
  }
  return row;
}

// Jobs are generators, which take turns. A job that is scheduled while it runs is repeated afterwards.
const jobs = new Map();
let working = false;

function schedule(key, job, restart = false) {
  jobs.set(key, { job, running: restart ? undefined : jobs.get(key)?.running, again: true });
  if (!working) requestAnimationFrame(work);
  working = true;
  document.body.ariaBusy = "true";
}

function work() {
  const end = performance.now() + SLICE;
  for (const [key, entry] of jobs) {
    if (performance.now() >= end) break;
    if (!entry.running) {
      entry.running = entry.job();
      entry.again = false;
    }
    let done = false;
    while (!done && performance.now() < end) done = entry.running.next().done;
    if (done || typeof key === "string") jobs.delete(key); // a long job goes to the back of the queue
    if (!done || entry.again) jobs.set(key, done ? { job: entry.job } : entry);
  }
  working = jobs.size > 0;
  document.body.ariaBusy = String(working);
  if (working) requestAnimationFrame(work);
}

function* curve(i) {
  const item = model.inputs[i];
  const card = cards.get(i);
  const target = output;
  const found = [];
  const settings =
    item.categories?.map((_, k) => k) ??
    Array.from({ length: CURVE_POINTS }, (_, k) => along(item, k / (CURVE_POINTS - 1)));
  for (const row of settings.map((value) => moved([i, value]))) {
    const values = valuesOf(row);
    found.push([values[target], ...boundsOf(row, values)[target]]);
    yield;
  }
  if (target !== output) return;
  card.found = found;
  const values = found.map(([value]) => value);
  const low = Math.min(...values, axis[0] ?? Infinity);
  const high = Math.max(...values, axis.at(-1) ?? -Infinity);
  if (low >= axis[0] && high <= axis.at(-1)) return drawCurve(i);
  axis = ticks(low, high, 6); // all curves share it, and it only grows
  used.forEach(drawCurve);
}

function drawCurve(i) {
  const item = model.inputs[i];
  const { svg, found, labels } = cards.get(i);
  if (!found) return;
  const y = (value) =>
    clip(100 - (100 * (value - axis[0])) / (axis.at(-1) - axis[0]), -1000, 1000).toFixed(2);
  const x = (k) =>
    (item.categories ? (100 * (k + 0.5)) / found.length : (100 * k) / (found.length - 1)).toFixed(2);
  const line = (part) => found.map((values, k) => `${x(k)} ${y(values[part])}`);
  const bounded = found.every((values) => !Number.isNaN(values[1]));
  const half = 25 / found.length;
  const here = item.categories ? +x(point[i]) : 100 * fractionOf(item, point[i]);
  const paths = {
    grid: axis.map((value) => `M0 ${y(value)}H100`).join(""),
    here: Number.isNaN(here) ? "" : `M${clip(here, -1, 101)} 0V100`,
    ...(item.categories
      ? {
          band: bounded
            ? found
                .map(([, low, high], k) => `M${x(k) - half} ${y(low)}h${2 * half}V${y(high)}h${-2 * half}z`)
                .join("")
            : "",
          line: found.map(([value], k) => `M${x(k) - half} ${y(value)}h${2 * half}`).join(""),
        }
      : {
          band: bounded ? `M${[...line(1), ...line(2).reverse()].join("L")}z` : "",
          line: `M${line(0).join("L")}`,
        }),
  };
  for (const [name, path] of Object.entries(paths)) svg.querySelector(`.${name}`).setAttribute("d", path);
  if (labels.axis !== axis) labels.replaceChildren(...axis.map((value) => make("span", {}, String(value))));
  labels.axis = axis;
}

const mapInputs = () => [+byId("across").value, +byId("up").value];

function* map() {
  const [across, up] = mapInputs();
  const target = output;
  for (const size of MAP_GRIDS) {
    const values = [];
    const outside = [];
    for (let k = 0; k < size * size; k++) {
      const row = moved(
        [across, along(model.inputs[across], (k % size) / (size - 1))],
        [up, along(model.inputs[up], 1 - Math.floor(k / size) / (size - 1))],
      );
      values.push(valuesOf(row)[target]);
      outside.push(+(brokenLimit(row) >= 0 || distanceOf(row) > 1));
      yield;
    }
    yield* drawMap(size, values, outside);
    if (jobs.get("map").again) return;
  }
}

function* drawMap(size, values, outside) {
  const edges = ticks(Math.min(...values), Math.max(...values), 10);
  const bands = edges.length - 1;
  const colours = edges.slice(1).map((_, band) => {
    const place = ((band + 0.5) / bands) * (VIRIDIS.length - 1);
    const k = Math.floor(place);
    return VIRIDIS[k].map((part, c) => Math.round(part + (place - k) * (VIRIDIS[k + 1][c] - part)));
  });
  const pixels = size === MAP_GRIDS[0] ? MAP_PIXELS / 3 : MAP_PIXELS;
  const image = new ImageData(pixels, pixels);
  for (let y = 0; y < pixels; y++) {
    for (let x = 0; x < pixels; x++) {
      const u = ((x + 0.5) / pixels) * (size - 1);
      const v = ((y + 0.5) / pixels) * (size - 1);
      const k = Math.floor(v) * size + Math.floor(u);
      const s = u % 1;
      const t = v % 1;
      const at = 4 * (y * pixels + x);
      const between = (grid) =>
        (1 - t) * (grid[k] + s * (grid[k + 1] - grid[k])) +
        t * (grid[k + size] + s * (grid[k + size + 1] - grid[k + size]));
      const colour =
        colours[clip(Math.floor((between(values) - edges[0]) / (edges[1] - edges[0])) || 0, 0, bands - 1)];
      [image.data[at], image.data[at + 1], image.data[at + 2]] = colour;
      image.data[at + 3] = between(outside) > 0.5 ? 90 : 255;
    }
    yield;
  }
  Object.assign(byId("map"), { width: pixels, height: pixels }).getContext("2d").putImageData(image, 0, 0);
  byId("key").replaceChildren(
    ...colours.map((colour, band) => {
      const swatch = make("i");
      swatch.style.background = `rgb(${colour})`;
      return make("li", {}, swatch, `${edges[band]} to ${edges[band + 1]}`);
    }),
  );
}

// While a box is refused, there is no prediction: any would be for a value that is not on screen.
function showAnswer() {
  const problems = [...cards.values()].flatMap((card) => card.problem ?? []);
  const values = valuesOf(point);
  const bounds = boundsOf(point, values);
  const order = model.outputs.map((_, k) => k);
  if (model.classes) order.sort((a, b) => values[b] - values[a]);
  byId("answer").replaceChildren(
    ...(problems.length ? [] : order).map((k) => {
      const range = model.measured ? model.measured[k][1] - model.measured[k][0] : 0;
      const value = model.classes ? `${(100 * values[k]).toFixed(1)}%` : shown(values[k], range);
      const ends = bounds[k].map((bound) => shown(bound, range)).join(" to ");
      const interval = bounds[k].some(Number.isNaN) ? "" : `${level} interval ${ends}`;
      return make(
        "p",
        {},
        make("span", { title: model.outputs[k] }, model.outputs[k]),
        " ",
        make("data", { value: values[k], title: values[k] }, value),
        " ",
        make("small", {}, interval),
      );
    }),
  );
  const warnings = problems.length ? ["No prediction.", ...problems] : [warningOf(point, values)];
  byId("warning").textContent = [...warnings, ...model.cautions].join(" ").trim();
  document.body.classList.toggle("refused", problems.length > 0);
  showOverflow();
}

function showOverflow() {
  byId("more").hidden = byId("answer").scrollWidth <= byId("answer").clientWidth + 1;
}

function showBox(card, text, problem) {
  card.problem = problem;
  Object.assign(card.box, { value: text, ariaInvalid: String(Boolean(problem)) });
  card.box.style.width = `${Math.max(text.length + 2, 10)}ch`;
}

// What an input's box shows, so that it can be read back.
function boxText(item, value, digits) {
  if (item.unit !== "%" || Number.isNaN(value)) return written(item, value, digits);
  return `${shown(100 * value, 100 * (item.high - item.low), digits)}%`;
}

// Redraw after a change of these inputs. With no inputs, redraw everything.
function update(...changed) {
  for (const [i, card] of cards) {
    const item = model.inputs[i];
    const curveUnchanged = changed.length === 1 && changed[0] === i && !mixed.includes(i);
    if (!changed.length || changed.includes(i) || mixed.includes(i)) {
      card.control.value = point[i];
      card.control.ariaValueText = written(item, point[i]);
      if (card.box && (!card.problem || changed.includes(i)))
        showBox(card, boxText(item, point[i], mixed.includes(i) && !changed.includes(i) ? 6 : 9));
    }
    if (curveUnchanged) drawCurve(i);
    else if (card.visible) schedule(i, () => curve(i));
  }
  showAnswer();
  if (numeric.length < 2) return;
  const axes = mapInputs();
  const [x, y] = axes.map((i) => 100 * clip(fractionOf(model.inputs[i], point[i]), 0, 1));
  Object.assign(byId("marker").style, { left: `${x}%`, bottom: `${y}%` });
  if (!changed.length || changed.some((i) => !axes.includes(i))) schedule("map", map);
}

function set(...changes) {
  point = moved(...changes);
  for (const [i] of changes) touched = [...touched.filter((other) => other !== i), i];
  update(...changes.map(([i]) => i));
}

function reset() {
  touched = [];
  for (const card of cards.values()) card.problem = undefined;
  point = model.inputs.map((item) =>
    item.shares ? item.shares.indexOf(Math.max(...item.shares)) : tidy(item, item.fill),
  );
  point = moved();
  chooseOutput();
}

function chooseOutput() {
  output = +byId("output").value;
  axis = model.classes ? ticks(0, 1, 2) : model.measured ? ticks(...model.measured[output], 6) : [];
  for (const card of cards.values()) card.found = undefined;
  chooseMap();
  const chosen = model.classes ? undefined : byId("answer").children[output];
  if (chosen) byId("answer").scrollLeft = chosen.offsetLeft;
}

function chooseMap(event) {
  if (numeric.length > 1) {
    const [across, up] = mapInputs();
    const other = byId(event?.target.id === "up" ? "across" : "up");
    if (across === up) other.value = numeric.find((i) => i !== across);
    mapInputs().forEach((i, side) => {
      const item = model.inputs[i];
      const ends = [item.low, item.high].map((end) => make("span", {}, boxText(item, end)));
      byId(side ? "up-axis" : "across-axis").replaceChildren(ends[0], make("b", {}, item.name), ends[1]);
    });
    schedule("map", map, true);
  }
  update();
}

function addCard(i, watcher) {
  const item = model.inputs[i];
  const node = byId("card").content.firstElementChild.cloneNode(true);
  const id = `input-${i}`;
  const card = { svg: node.querySelector("svg"), labels: node.querySelector(".levels") };
  node.prepend(make("label", { htmlFor: id }, item.name));
  if (item.categories) {
    card.control = make("select", { id, autocomplete: "off" }, ...item.categories.map((text, k) => new Option(text, k)));
    node.append(
      make(
        "div",
        { className: "ends even" },
        ...(item.categories.length <= 8 ? item.categories : []).map((text) => make("span", {}, text)),
      ),
      card.control,
    );
  } else {
    const step = item.whole ? Math.ceil((item.high - item.low) / 1000) : "any";
    card.control = make("input", { id, type: "range", autocomplete: "off", min: item.low, max: item.high, step });
    card.box = make("input", { type: "text", autocomplete: "off", ariaLabel: `${item.name}, typed` });
    card.box.addEventListener("change", () => {
      try {
        set([i, readTyped(item, card.box.value)]);
      } catch (error) {
        showBox(card, card.box.value, `${item.name}: ${error.message}.`);
        showAnswer();
      }
    });
    node.append(
      card.control,
      make(
        "div",
        { className: "ends" },
        make("span", {}, boxText(item, item.low)),
        card.box,
        make("span", {}, boxText(item, item.high)),
      ),
    );
  }
  card.control.addEventListener("input", () => set([i, tidy(item, +card.control.value)]));
  cards.set(i, card);
  byId("cards").append(Object.assign(node, { position: i }));
  watcher.observe(node);
}

// The same as tables/writing.py does: text that a spreadsheet would run gets an apostrophe.
function forSheet(cell) {
  const safe = FORMULA.test(cell) ? `'${cell}` : cell;
  return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function resultsOf(row, digits) {
  const values = [...valuesOf(row)];
  return [
    ...(model.classes ? [model.outputs[values.indexOf(Math.max(...values))]] : []),
    ...[...values, ...(model.interval ? boundsOf(row, values).flat() : [])].map(digits),
    warningOf(row, values),
  ];
}

function* predictPasted() {
  const names = model.outputs;
  const bounds = model.interval ? ["lower", "upper"] : [];
  byId("problem").textContent = "";
  const table = [
    model.classes
      ? [`predicted_${model.targets[0]}`, ...names.map((name) => `probability_${name}`), "warning"]
      : [
          ...names.map((name) => `predicted_${name}`),
          ...names.flatMap((name) => bounds.map((side) => `${side}_${parseFloat(level)}_${name}`)),
          "warning",
        ],
  ];
  try {
    // Whole numbers do not show the spreadsheet's decimal mark. It is then most likely the browser's.
    const usualMark = (0.5).toLocaleString().includes(",") ? "," : ".";
    const { rows, mark = usualMark } = yield* readPaste(byId("pasted").value, MOST_PASTED);
    if (!rows.length) return;
    const digits = (value) => (Number.isNaN(value) ? "" : String(+value.toPrecision(10)).replace(".", mark));
    for (const row of rows) {
      table.push(row ? resultsOf(row, digits) : table[0].map(() => ""));
      yield;
    }
  } catch (error) {
    byId("problem").textContent = `${error.message}.`;
    return;
  }
  const lines = table
    .slice(0, MOST_SHOWN + 1)
    .map((cells, k) =>
      make("tr", {}, ...[k || "row", ...cells].map((cell) => make(k ? "td" : "th", {}, cell))),
    );
  byId("table").replaceChildren(...lines);
  byId("shortened").textContent = `The table shows the first ${MOST_SHOWN} of ${table.length - 1} rows.`;
  byId("shortened").hidden = lines.length === table.length;
  byId("copied").value = table.map((cells) => cells.map(forSheet).join("\t")).join("\n");
  byId("results").hidden = false;
}

function start() {
  const others = model.targets.length > 6 ? ` and ${model.targets.length - 6} more` : "";
  document.title = byId("title").textContent = `Predicting ${model.targets.slice(0, 6).join(", ")}${others}`;
  byId("more").textContent = `Scroll sideways for all ${model.outputs.length}.`;
  addEventListener("resize", showOverflow);
  byId("output").append(...model.outputs.map((name, k) => new Option(name, k, false, k === output)));
  byId("output").parentNode.hidden = model.outputs.length < 2;
  byId("keep").parentNode.hidden = !mixed.length;
  byId("keep").after(` Keep the mixture's total at ${+mixedTotal.toPrecision(6)}`);
  byId("contours").hidden = numeric.length < 2;
  ["across", "up"].forEach((id, side) => {
    byId(id).append(...numeric.map((i, k) => new Option(model.inputs[i].name, i, false, k === side)));
    byId(id).addEventListener("change", chooseMap);
  });
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const {
        target: { position },
        isIntersecting,
      } of entries) {
        cards.get(position).visible = isIntersecting;
        if (isIntersecting) schedule(position, () => curve(position));
      }
    },
    { rootMargin: "100%" },
  );
  for (const i of used) addCard(i, watcher);
  byId("output").addEventListener("change", chooseOutput);
  byId("keep").addEventListener("change", () => set());
  byId("reset").addEventListener("click", reset);
  byId("pasted").addEventListener("input", () => {
    byId("results").hidden = true;
    schedule("pasted", predictPasted, true);
  });
  byId("copied").addEventListener("focus", (event) => event.target.select());
  byId("map").addEventListener("click", ({ offsetX, offsetY, target }) => {
    const fractions = [offsetX / target.clientWidth, 1 - offsetY / target.clientHeight];
    set(...mapInputs().map((i, side) => [i, tidy(model.inputs[i], along(model.inputs[i], fractions[side]))]));
  });
  reset();
}

start();
