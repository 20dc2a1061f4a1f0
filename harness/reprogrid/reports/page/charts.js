// Time and peak memory over one line's releases, as bars from zero.

const CHART = { width: 320, top: 16, bottom: 80, height: 102 };

function drawCharts(line, chosen) {
  const charts = [
    drawChart(line, chosen, "seconds", "s", "Time per attempt, median"),
    drawChart(line, chosen, "mib", "MiB", "Peak memory"),
  ];
  return charts.some(Boolean) && [
    el("div", { class: "charts" }, charts),
    el("p", { class: "quiet" }, "Solid bars are failures. Time includes start-up, and a hang lasts until its timeout."),
  ];
}

function drawChart(line, chosen, key, unit, title) {
  const { width, top, bottom, height } = CHART;
  const isDrawn = (cell) => cell[key] > 0 && (line.stale || !cell.stale);
  const most = line.cells.filter(isDrawn).reduce((high, cell) => Math.max(high, cell[key]), 0);
  if (!most) return null;
  const amount = (value) => `${Number(value.toPrecision(3)).toLocaleString("en")} ${unit}`;
  const step = Math.min(width / line.cells.length, 48);
  const end = Math.max(step * line.cells.length, 140);
  const bar = (cell, n) => {
    const size = Math.max(1, (cell[key] / most) * (bottom - top));
    const box = { x: (n + 0.15) * step, y: bottom - size, width: 0.7 * step, height: size };
    const kind = FAILED.includes(cell.verdict) ? "failed" : "passed";
    return svg("rect", { ...box, class: kind }, svg("title", {}, `${cell.release}: ${amount(cell[key])}`));
  };
  const [first, last] = [line.cells[0].label, line.cells.at(-1).label];
  const place = line.cells.indexOf(chosen);
  return el(
    "figure", {},
    el("figcaption", {}, title, chosen && isDrawn(chosen) && `: ${amount(chosen[key])}`),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}: at most ${amount(most)}` },
      [top, bottom].map((y) => svg("line", { x1: 0, x2: end, y1: y, y2: y })),
      svg("text", { x: 0, y: top - 4 }, amount(most)),
      line.cells.map((cell, n) => isDrawn(cell) && bar(cell, n)),
      place >= 0 && svg("path", { d: `M${(place + 0.5) * step} ${bottom + 2}l4 6h-8z` }),
      svg("text", { x: 0, y: height - 2 }, first),
      last !== first && svg("text", { x: end, y: height - 2, "text-anchor": "end" }, last),
    ),
  );
}
