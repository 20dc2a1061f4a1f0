// The release record: the decisions, the waivers, and each model's costs from build to build.

const TREND = { width: 560, height: 132, left: 44, right: 552, top: 8, bottom: 110 };
const TICKS = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10, 100, 1000];
const DECIDED = new Map(INDEX.candidates.map(([sdk, build, decision, day]) => [`${sdk} ${build}`, { decision, day }]));
const times = (ratio) => `${Number(ratio.toPrecision(3))}×`;
const shortColumns = (names, long) => names.map((name) => (long.includes(name) ? name : { short: name }));

function drawDecisions() {
  const decisions = [...INDEX.decisions].reverse();
  const columns = shortColumns(INDEX.decisionColumns, ["Of", "Waived"]);
  return decisions.length && table(columns, decisions, 10, ([[when, decision, ...rest], record]) => {
    const button = el("button", { type: "button", class: `link ${decision.toLowerCase()}`, "aria-expanded": false }, decision);
    button.addEventListener("click", () => toggleRecord(button, record));
    return [when, button, ...rest];
  });
}

function toggleRecord(button, record) {
  const row = button.closest("tr");
  const isOpen = button.getAttribute("aria-expanded") === "true";
  button.setAttribute("aria-expanded", !isOpen);
  if (isOpen) row.nextElementSibling.remove();
  else row.after(el("tr", { class: "record" }, el("td", { colspan: row.cells.length }, facts(record))));
}

function drawWaivers() {
  const columns = shortColumns(INDEX.waiverColumns, ["Waiver", "State", "Reason"]);
  return INDEX.waivers.length && table(columns, INDEX.waivers, 10, ([[name, until, said, ...rest], state, failure]) => (
    [[name, quiet(`\n${failure}`)], until, el("span", { class: state }, said), ...rest]
  ));
}

function drawTrends() {
  const models = grouped(INDEX.trends, ([sdk, name]) => `${sdk} ${name}`);
  if (!models.length) return null;
  const shown = el("div");
  const draw = (words) => {
    const fitting = models.filter(([[sdk, name]]) => `${sdk} ${name}`.toLowerCase().includes(words));
    shown.replaceChildren(...list(fitting, 6, drawModel));
  };
  draw("");
  const input = (event) => draw(event.target.value.trim().toLowerCase());
  return [models.length > 6 && el("label", { class: "quiet" }, "Model ", el("input", { type: "search", input })), shown];
}

function drawModel(trends) {
  const [sdk, name] = trends[0];
  const inOrder = [...trends].sort((a, b) => b[2].localeCompare(a[2]));
  return el("article", {}, el("h3", {}, name, " ", quiet(sdk)), inOrder.map(drawTrend));
}

/** On a logarithmic axis, where equal steps have equal slopes. A line leads to the build that it was timed with. */
function drawTrend([sdk, , cost, since, steps, hasGrown, flat]) {
  const { width, height, left, right, top, bottom } = TREND;
  const points = Array.from({ length: flat.length / 4 }, (_, n) => {
    const [build, ratio, doubt, beside] = flat.slice(4 * n, 4 * n + 4);
    return { n, build, ratio: Math.max(ratio, 0.001), doubt, beside, ...DECIDED.get(`${sdk} ${build}`) };
  });
  const byBuild = new Map(points.map((each) => [each.build, each]));
  const ratios = points.map((each) => each.ratio);
  const [low, high] = [Math.min(0.9, ...ratios) / 1.05, Math.max(1.25, ...ratios) * 1.05];
  const x = (point) => (left + 6 + ((right - left - 12) * point.n) / (points.length - 1)).toFixed(1);
  const y = (ratio) => bottom - ((bottom - top) * Math.log(ratio / low)) / Math.log(high / low);
  const at = (point) => `${x(point)} ${y(point.ratio).toFixed(1)}`;
  const ticks = [1];
  for (const tick of TICKS) {
    if (tick >= low && tick <= high && ticks.every((each) => Math.abs(y(each) - y(tick)) > 13)) ticks.push(tick);
  }
  const name = (point) => INDEX.texts[point.build];
  const dot = (point) => {
    const isRefused = point.decision === "no-go";
    const other = byBuild.get(point.beside);
    const step = other === point ? "a chain starts here" : `${times(point.ratio / other.ratio)} ${name(other)}`;
    const r = isRefused || points.length < 40 ? 3 : 1.2;
    return svg(
      "circle", { cx: x(point), cy: y(point.ratio).toFixed(1), r, class: isRefused ? "refused" : "" },
      svg("title", {}, `${name(point)}: ${times(point.ratio)} (${step})`),
    );
  };
  const last = points.at(-1);
  const marks = Math.min(points.length, 5);
  const labelled = Array.from({ length: marks }, (_, n) => points[Math.round((n * (points.length - 1)) / (marks - 1))]);
  // A nightly's name is long, and its day says more.
  const label = (point) => (name(point).length <= 12 ? name(point) : point.day ?? `…${name(point).slice(-8)}`);
  const edge = (power) => points.map((it) => `${x(it)},${y(Math.min(high, Math.max(low, it.doubt ** power))).toFixed(1)}`);
  const anchor = (point) => (point.n ? (point === last ? "end" : "middle") : "start");
  const start = label(points.find((each) => name(each) === since));
  const chance = last.ratio >= 1.1 && last.ratio <= last.doubt ? ", which may be chance" : "";
  const total = `${times(last.ratio)} the ${cost} of ${start}, over ${count(steps, "sign-off")}${chance}`;
  return el(
    "figure", {},
    el("figcaption", { class: hasGrown ? "grown" : "" }, total),
    svg(
      "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${name(last)} takes ${total}` },
      svg("polygon", { points: [...edge(1), ...edge(-1).reverse()].join(" ") }),
      ticks.map((tick) => [
        svg("line", { x1: left, x2: right, y1: y(tick), y2: y(tick), class: tick === 1 ? "one" : "" }),
        svg("text", { x: left - 5, y: y(tick) + 4, "text-anchor": "end" }, times(tick)),
      ]),
      svg("path", { d: points.map((each) => `M${at(byBuild.get(each.beside))}L${at(each)}`).join("") }),
      points.map(dot),
      labelled.map((each) => svg("text", { x: x(each), y: height - 4, "text-anchor": anchor(each) }, label(each))),
    ),
  );
}
