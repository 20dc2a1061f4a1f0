// The lists around the grids. Each takes what the filters leave, and gives nothing if that is nothing.

const releaseButton = (cell) => action(cell.label, () => openCell(cell));
const lineButton = (line) => action(nameOf(line), () => openLine(line));
const releaseButtons = (cells) => list(cells, 40, (cell, n) => [n > 0 && ", ", releaseButton(cell)], "span");
const byLine = (cells) => grouped(cells, (cell) => cell.line);

function drawUnexpected(cells) {
  const groups = byLine(cells).flatMap((each) => grouped(each, (cell) => `${cell.surprise} ${cell.cause}`));
  // What got worse comes before what got better.
  groups.sort(([a], [b]) => (a.verdict === "pass") - (b.verdict === "pass"));
  const headings = [{ short: "Result" }, { short: "SDK" }, "Scenario", { short: "Releases" }, "What happened"];
  return groups.length && table(headings, groups, 10, (group) => [
    el("b", {}, group[0].surprise),
    group[0].line.sheet.sdk,
    nameOf(group[0].line),
    releaseButtons(group),
    group[0].verdict === "pass" ? "passed, though expected to fail" : group[0].cause,
  ]);
}

function drawNotes(cells) {
  const headings = [{ short: "SDK" }, "Scenario", { short: "Releases" }];
  return cells.length && table(headings, byLine(cells), 10, (group) => (
    [group[0].line.sheet.sdk, nameOf(group[0].line), releaseButtons(group)]
  ));
}

/** Cells by their signature, or by what kept them from being measured. The largest group is first. */
function drawCauses(cells) {
  const groups = grouped(cells, (cell) => `${cell.verdict} ${cell.cause}`).sort((a, b) => b.length - a.length);
  return groups.length && list(groups, 20, (group) => {
    const { verdict, cause } = group[0];
    const scenarios = [...new Set(group.map((cell) => cell.line.scenario))];
    const where = scenarios.length > 2 ? count(scenarios.length, "scenario") : scenarios.join(" and ");
    return disclosure(
      "group",
      [markOf({ verdict }), cause, " ", quiet(`· ${verdict} in ${count(group.length, "cell")} of ${where}`)],
      () => list(byLine(group), 50, (each) => (
        el("p", {}, `${each[0].line.sheet.sdk} · ${nameOf(each[0].line)}: `, releaseButtons(each))
      )),
    );
  });
}

function drawWindows(spans) {
  const releases = ["Last good", "First bad", "Fixed in"].map((short) => ({ short }));
  return spans.length && table([{ short: "SDK" }, "Scenario", ...releases, "What changed"], spans, 30, (span) => [
    span.line.sheet.sdk,
    [lineButton(span.line), span.skipped.length && quiet(`\nnot measured: ${span.skipped.join(", ")}`)],
    edgeButton(span, span.lastGood),
    edgeButton(span, span.firstBad, span.start),
    span.firstFixed ? edgeButton(span, span.firstFixed, span.end) : quiet("no fix seen"),
    drawChanges(span),
  ]);
}

function edgeButton(span, release, reservation) {
  return [releaseButton(span.line.cells.find((cell) => cell.release === release)), reservation && quiet(reservation)];
}

function drawChanges(span) {
  const changes = span.changed.split("\n");
  const change = (text, n) => [el("span", { class: "change" }, text, n < changes.length - 1 && ","), " "];
  if (changes.length <= 6) return span.changed ? changes.map(change) : quiet("nothing that was recorded");
  return disclosure("changes", count(changes.length, "change"), () => span.changed);
}
