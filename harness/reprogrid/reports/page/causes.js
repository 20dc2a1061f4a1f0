// What `explain` found: a list under the grids, and a part of a cell's panel.

const EXPLANATIONS = new Map(INDEX.causes.flatMap((cause) => cause.explained.map((each) => [each.cell, each])));

function drawExplained(cells) {
  const shown = new Map(cells.filter((cell) => EXPLANATIONS.has(cell.number)).map((cell) => [cell.number, cell]));
  const causes = INDEX.causes
    .map((cause) => ({ ...cause, explained: cause.explained.filter((each) => shown.has(each.cell)) }))
    .filter((cause) => cause.explained.length);
  return causes.length && table([{ short: "SDK" }, "Failure", "Cause", "Workaround"], causes, 20, (cause) => {
    const lines = byLine(cause.explained.map((each) => shown.get(each.cell)));
    const [, how] = cause.explained[0].cures.find(([, , , confirmed]) => confirmed) ?? [];
    return [
      lines[0][0].line.sheet.sdk,
      [
        lines.map((group) => el("p", {}, `${nameOf(group[0].line)}: `, releaseButtons(group))),
        lines.length > 1 && el("p", {}, el("b", {}, "Probably one bug. "), quiet(cause.oneBug)),
      ],
      cause.explained[0].cause,
      how ? el("pre", { tabindex: 0 }, how) : quiet("none was found"),
    ];
  });
}

function drawExplanation(cell) {
  const found = EXPLANATIONS.get(cell.number);
  return found && [
    el("h3", {}, "Cause"),
    el("p", {}, found.cause),
    found.tried.length && disclosure("tried", "What did not help", () => found.tried.map((line) => el("p", {}, line))),
    found.cures.length && el("h3", {}, "Workaround"),
    found.cures.map(([name, how, remarks, confirmed]) => [
      el("h4", {}, !confirmed && "Not confirmed: ", name),
      el("pre", { tabindex: 0 }, how),
      el("p", { class: confirmed ? "quiet" : "warning" }, remarks),
    ]),
  ];
}
