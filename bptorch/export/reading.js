// Reading typed and pasted cells: tables/spellings.py, column.py and units.py, with their patterns and lists.
// A cell gets the value that predict gives it, or is refused. The tests hold both readers to that.

const DAY = 86400000;
const DAY_ZERO = Date.UTC(1899, 11, 30);
const rules = model.reading;
const whole = (pattern, flags = "u") => new RegExp(`^(?:${pattern})$`, flags);
const NUMBER = whole(rules.number);
const DATE = whole(rules.date, "iu");
const DIGITS = { ".": whole(rules.digits["."]), ",": whole(rules.digits[","]) };
const ISO_DATE = /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):([0-5]\d)(?::([0-5]\d))?)?$/;

// Text that a spreadsheet would run as a formula.
const FORMULA = new RegExp(`^${rules.formula}`, "u");
const caseless = (text) => text.toUpperCase().toLowerCase();
const fold = (text) => caseless(text.normalize("NFKC")).trim().replace(/\s+/g, " ");
const nameKey = (name) => fold(name).replaceAll(" ", "");
const shortKey = (name) => nameKey(name).replace(new RegExp(rules.unitInName, "u"), "$1");
const categoryKey = (cell) => (fold(cell).replace(/[.。]+$/, "") || fold(cell)).replace(/^(-?\d+)\.0+$/, "$1");

// A cell that cannot be used. The caller knows the column.
class Refusal extends Error {
  constructor(row, message) {
    super(message);
    this.row = row;
  }
}

// For each name, the positions of its headings, as in names.py.
function headingsFor(names, headings) {
  const found = names.map(() => []);
  const taken = new Set();
  const shared = new Map();
  for (const key of headings.map(shortKey)) shared.set(key, shared.has(key));
  const keys = [String, fold, nameKey].map((key) => [key, key]);
  for (const [givenKey, knownKey] of [...keys, [nameKey, shortKey]]) {
    const free = new Map();
    names.forEach((name, j) => {
      if (!found[j].length) free.set(knownKey(name), [...(free.get(knownKey(name)) ?? []), j]);
    });
    headings.forEach((heading, i) => {
      const meant = taken.has(i) ? undefined : free.get(givenKey(heading));
      if (meant) taken.add(i);
      if (meant?.length === 1 && !(knownKey === shortKey && shared.get(shortKey(heading)))) found[meant[0]].push(i);
    });
  }
  return found;
}

function numberOf(parts, mark) {
  const minuses = (parts.sign + parts.inner + parts.open + parts.after).replace(/^\+/, "");
  if (minuses.length > 1 || !DIGITS[mark].test(parts.digits)) return NaN;
  const digits = parts.digits.replace(new RegExp(`[^\\d${mark}]`, "g"), "").replace(",", ".");
  return +`${minuses && "-"}${digits}e${+(parts.power ?? 0) - 2 * (parts.unit === "%")}`;
}

// One cell by itself: its text, its kind, its value under each decimal mark, and its unit.
function spelling(cell) {
  const bare = cell.replace(/^[\s\u200b\u200e\u200f]+|[\s\u200b\u200e\u200f]+$/g, "");
  const text = bare.startsWith("'") && FORMULA.test(bare.slice(1)) ? bare.slice(1) : bare;
  const ascii = Array.from(text, (letter) => rules.ascii[letter] ?? letter)
    .join("")
    .replace(/(?<=10)[⁻⁺]?[⁰¹²³⁴-⁹]+/g, (power) => `^${power.normalize("NFKC").replace("−", "-")}`);
  const read = { text, ascii, kind: "text", ".": NaN, ",": NaN, unit: "" };
  const lower = ascii.toLowerCase();
  if (!text || rules.gaps.includes(lower) || rules.gapWords.includes(lower)) return { ...read, kind: "gap" };
  if (DATE.test(ascii)) return { ...read, kind: "date" };
  const parts = NUMBER.exec(ascii)?.groups;
  if (!parts || !parts.open !== !parts.close) return read;
  const unit = parts.currency + (parts.tolerance ? "±" : "") + (parts.unit ?? "");
  return { ...read, kind: "number", ".": numberOf(parts, "."), ",": numberOf(parts, ","), unit };
}

// The mark of most cells that can be read in only one way, if there is one.
function decimalMark(cells) {
  const lead = sum(cells.map((cell) => Number.isNaN(cell[","]) - Number.isNaN(cell["."])));
  return lead ? (lead > 0 ? "." : ",") : undefined;
}

function readCategories(item, cells) {
  const exact = new Map(item.spellings);
  const keys = item.cased ? [] : [categoryKey, fold];
  const alike = new Map(keys.flatMap((key) => item.categories.map((text, k) => [key(text), k])));
  for (const gap of ["", ...rules.gaps]) alike.set(gap, NaN);
  return cells.map(({ text }) => exact.get(text) ?? alike.get(fold(text)) ?? alike.get(categoryKey(text)) ?? -1);
}

function readDates(item, cells) {
  return cells.map(({ text, ascii, kind }, row) => {
    if (kind === "gap") return NaN;
    if (item.date === false && kind === "date") throw new Refusal(row, `${text} is a date or a time, not a number`);
    const [year, month, day, ...clock] = ISO_DATE.exec(ascii)?.slice(1).map((part) => +(part ?? 0)) ?? [];
    const time = new Date(Date.UTC(year, month - 1, day, ...clock));
    if (time.getUTCMonth() !== month - 1 || time.getUTCDate() !== day)
      throw new Refusal(row, `${text} is not a date such as 2024-01-31`);
    return (time - DAY_ZERO) / DAY;
  });
}

function plainUnit(given) {
  const unit = given.normalize("NFKC").replace(/[°± .]/g, "");
  if (/^M(pa|w|j|v|hz|n)$/.test(unit.slice(0, 1) + unit.slice(1).toLowerCase()))
    return `mega ${unit.slice(1).toLowerCase()}`;
  return new Map(rules.aliases).get(caseless(unit)) ?? caseless(unit);
}

// The factor that puts these values, which have the unit ``given``, on the scale of the training table.
function unitFactor(item, values, given, refuse) {
  const sorted = Float64Array.from(values.filter(Number.isFinite)).sort();
  if (item.unit === null || plainUnit(given) === plainUnit(item.unit) || !sorted.length) return 1;
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  const misfit = (factor) =>
    Math.max(item.low - median * factor, median * factor - item.high, 0) /
    Math.max(Math.abs(median * factor), Math.abs(item.low), Math.abs(item.high), 1e-300);
  const expected = item.unit || item.namedUnit;
  const namesPercent = item.name.normalize("NFKC").includes("%");
  if (given === "%" && !item.unit && (!expected || namesPercent)) {
    if (misfit(100) !== misfit(1)) return misfit(100) < misfit(1) ? 100 : 1;
    if (item.high <= 1 && namesPercent) refuse("could be a percentage or a fraction. Leave the % sign out");
    return item.high > 1 ? 100 : 1;
  }
  if (!given && (item.unit !== "%" || misfit(1) <= misfit(0.01))) return 1;
  if (!plainUnit(expected) || plainUnit(expected) === plainUnit(given) || (given && !plainUnit(given))) return 1;
  return refuse(
    given
      ? `is in ${given}, but training had ${expected}. Convert it`
      : "has no % sign, but training had one. Write 20% for twenty",
  );
}

function readNumbers(item, cells, tableMark, separator) {
  const refuse = (cell, problem) => {
    if (cell) throw new Refusal(cells.indexOf(cell), `${cell.text} ${problem}`);
  };
  const present = cells.filter((cell) => cell.kind !== "gap");
  const known = decimalMark(cells) ?? tableMark;
  const isUnclear = (cell) =>
    separator !== "," &&
    (Math.abs(cell["."]) > Math.abs(cell[","]) || (separator === ";" && Math.abs(cell["."]) < Math.abs(cell[","])));
  if (!known) refuse(present.find(isUnclear), "could have thousands or decimals, and no other cell shows which");
  const mark = known ?? ".";
  refuse(present.find((cell) => !Number.isFinite(cell[mark])), present.length > 1 ? "is not a number like the others" : "is not a number");
  const usualUnit = (some) => {
    const counts = new Map([["", 0]]);
    for (const { unit } of some) counts.set(unit, (counts.get(unit) ?? 0) + 1);
    return [...counts].reduce((most, entry) => (entry[1] > most[1] ? entry : most))[0];
  };
  const sized = present.filter((cell) => cell[mark] !== 0);
  const usual = usualUnit(sized);
  refuse(sized.find((cell) => cell.unit !== usual), "has another unit than the others");
  const values = cells.map((cell) => cell[mark]);
  const factor = unitFactor(item, values, usualUnit(present), (problem) => refuse(present[0], problem));
  return values.map((value) => value * factor);
}

// An input's numbers, from the spellings of its cells: NaN if empty, and a category's position or -1.
function readColumn(item, cells, tableMark, separator = "\t") {
  if (item.kind === "category") return readCategories(item, cells);
  if (item.kind === "unused") return cells.map(() => item.fill);
  const truths = cells.map(({ text }) => ["false", "true"].indexOf(text.toLowerCase()));
  const isBinary = [item.low, item.high].every((end) => end === 0 || end === 1);
  if (isBinary && cells.every((cell, row) => truths[row] >= 0 || !cell.text))
    return truths.map((truth) => (truth < 0 ? NaN : truth));
  if (cells.some((cell) => cell.kind === "date")) return readDates(item, cells);
  const values = readNumbers(item, cells, tableMark, separator);
  return values.map((value) => (item.missing.includes(value) ? NaN : value));
}

// One typed value. With no other cell to compare it with, letters beside a number may be a slip, as in 3O.
function readTyped(item, text) {
  const cell = spelling(text);
  if (/\p{L}/u.test(cell.unit) && !(item.unit || item.namedUnit))
    throw new Refusal(0, `${cell.text} is not a number`);
  return readColumn(item, [cell])[0];
}

// Rows of cells. A spreadsheet copies them with tabs, and quotes a cell that holds a line break.
function cellsOf(text, separator) {
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(
    new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\n]*))(${separator}|\\n|$)`, "g"),
  )) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (!end) break;
    if (end === "\n") rows.push([]);
  }
  while (rows.length && rows.at(-1).every((cell) => !cell.trim())) rows.pop();
  return rows;
}

// Each input's column, the number of columns, and the rows below the header, if there is one.
function matched(rows) {
  const names = model.inputs.map((item) => item.name);
  const needed = model.inputs.flatMap((item, i) => (item.kind === "unused" ? [] : [i]));
  const known = [...new Set([...names, ...model.targets])];
  const candidates = rows.slice(0, 10).map((row) => headingsFor(known, row.map((cell) => spelling(cell).text)));
  const counts = candidates.map((found) => needed.filter((i) => found[i].length).length);
  const start = counts.indexOf(Math.max(...counts));
  if (!counts[start]) {
    const width = rows.reduce((most, row) => Math.max(most, row.length), 0);
    const order = width === names.length ? [...names.keys()] : needed;
    if (width === order.length) return [names.map((_, i) => order.indexOf(i)), width, rows];
    const wanted = needed.map((i) => names[i]).join(", ");
    throw new Error(`Include the row of names, or paste just these columns in this order: ${wanted}`);
  }
  const found = candidates[start];
  for (const i of needed.filter((i) => found[i].length !== 1))
    throw new Error(`The column ${names[i]} ${found[i].length ? "stands more than once" : "is missing"}`);
  return [names.map((_, i) => found[i][0]), rows[start].length, rows.slice(start + 1)];
}

// The rows of a paste as the model's numbers, with null for an empty row; and the paste's decimal mark.
// It is a generator that yields now and then, so that the page stays usable.
function* readPaste(text, mostRows) {
  const hasCommas = model.inputs.filter((item) => item.kind !== "unused").length > 1;
  const separator = ["\t", ";"].find((mark) => text.includes(mark)) ?? (hasCommas ? "," : "\t");
  const given = cellsOf(text, separator);
  if (given.length > mostRows + 1) throw new Error(`The limit is ${mostRows} rows`);
  if (!given.length) return { rows: [] };
  const [columns, width, body] = matched(given);
  const rows = [];
  for (const [number, cells] of body.entries()) {
    if (cells.slice(width).some((cell) => cell.trim()))
      throw new Error(`Row ${number + 1} has more cells than there are names`);
    rows.push(cells.map(spelling));
    yield;
  }
  // Workings beyond an empty column are not part of the table.
  const isEmpty = (k) => given.every((cells) => !cells[k]?.trim());
  let left = Math.min(...columns.filter((k) => k >= 0));
  let right = Math.max(...columns.filter((k) => k >= 0));
  while (!isEmpty(left - 1)) left--;
  while (!isEmpty(right + 1)) right++;
  const mark = decimalMark(rows.flatMap((cells) => cells.slice(left, right + 1)));
  const empty = spelling("");
  const numbers = model.inputs.map((item, i) => {
    try {
      return readColumn(item, rows.map((cells) => cells[columns[i]] ?? empty), mark, separator);
    } catch (error) {
      throw error instanceof Refusal ? new Error(`Row ${error.row + 1}, ${item.name}: ${error.message}`) : error;
    }
  });
  const read = rows.map((cells, k) => (cells.some((cell) => cell.text) ? numbers.map((column) => column[k]) : null));
  return { rows: read, mark: mark ?? (separator === "," ? "." : undefined) };
}
