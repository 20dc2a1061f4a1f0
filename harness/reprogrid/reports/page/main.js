// The filters, and the page that follows from them.

const FILTERS = document.getElementById("filters");
const LINES = SHEETS.flatMap((sheet) => sheet.lines);
const TOTAL = LINES.reduce((sum, line) => sum + line.cells.length, 0);

// A stale cell answers to "stale" alone, as in the totals.
const hasVerdict = (verdict) => (cell) => cell.verdict === verdict && !cell.stale;
const VERDICTS = {
  ...Object.fromEntries([...FAILED, "pass", "error", "blocked"].map((name) => [name, hasVerdict(name)])),
  surprise: (cell) => cell.surprise,
  flaky: (cell) => cell.flaky && !cell.stale,
  stale: (cell) => cell.stale,
};
const AXES = {
  sdk: (line) => [line.sheet.sdk],
  device: (line) => (line.model ? [line.device, `${line.device}: ${line.model}`] : [line.device]),
  image: (line) => [line.image ?? "(none)"],
};

function offer(name, values) {
  const options = values.map((value) => Object.assign(el("option", {}, value), { value }));
  fill(FILTERS.elements[name], {}, [el("option", { value: "" }, "All"), options]);
}

/** A test for the cells that the filters ask for, and the lines that have any. */
function chosen() {
  const value = (name) => FILTERS.elements[name].value;
  const words = value("search").trim().toLowerCase();
  const has = (text) => text?.toLowerCase().includes(words);
  const verdict = VERDICTS[value("verdict")] ?? (() => true);
  const fits = (cell) => verdict(cell) && (!words || has(nameOf(cell.line)) || has(cell.line.title) || has(cell.cause));
  const axes = Object.keys(AXES).filter(value).map((name) => [AXES[name], value(name)]);
  const isOnAxes = (line) => axes.every(([of, wanted]) => of(line).includes(wanted));
  return { fits, lines: LINES.filter((line) => isOnAxes(line) && line.cells.some(fits)) };
}

function place(id, content) {
  const section = document.getElementById(id);
  section.hidden = !content;
  section.querySelector(":scope > div").replaceWith(el("div", {}, content));
}

function draw() {
  const { fits, lines } = chosen();
  const cells = lines.flatMap((line) => line.cells.filter(fits));
  const current = cells.filter((cell) => !cell.stale);
  const sheets = grouped(lines, (line) => line.sheet);
  const spans = lines.flatMap((line) => (line.stale ? [] : line.spans));
  place("surprises", drawUnexpected(current.filter((cell) => cell.surprise)));
  place("causes", drawExplained(current));
  place("grids", sheets.length && sheets.map((each) => drawSheet(each[0].sheet, each, fits, sheets.length)));
  place("unmeasured", drawCauses(current.filter((cell) => ["error", "blocked"].includes(cell.verdict))));
  place("notes", drawNotes(current.filter((cell) => cell.noted)));
  place("windows", drawWindows(spans));
  place("signatures", drawCauses(current.filter((cell) => FAILED.includes(cell.verdict))));
  FILTERS.elements.shown.value = `${cells.length.toLocaleString("en")} of ${count(TOTAL, "cell")}`;
  scrollToNewest();
}

for (const [name, of] of Object.entries(AXES)) offer(name, [...new Set(LINES.flatMap(of))].sort());
offer("verdict", Object.keys(VERDICTS));
FILTERS.addEventListener("input", draw);
FILTERS.addEventListener("submit", (event) => event.preventDefault());
FILTERS.hidden = !TOTAL;
place("decisions", drawDecisions());
place("waivers", drawWaivers());
place("trends", drawTrends());
document.querySelector("main").hidden = false;
draw();
