// The panel that a cell or a line opens.

const PANEL = document.getElementById("panel");
const CLOSE = document.getElementById("close");

CLOSE.addEventListener("click", () => PANEL.close());
PANEL.addEventListener("click", (event) => event.target === PANEL && PANEL.close());

function showPanel(line, heading, ...content) {
  PANEL.lastElementChild.replaceWith(el(
    "div", {},
    el("h2", { id: "panel-title" }, heading),
    el("p", { class: "quiet" }, nameOf(line), line.title && `: ${line.title}`, line.source && [" · ", drawSource(line)]),
    content,
  ));
  if (!PANEL.open) PANEL.showModal();
  CLOSE.focus();
  PANEL.scrollTop = 0;
}

function openLine(line) {
  showPanel(line, line.sheet.sdk, drawOverReleases(line));
}

async function openCell(cell) {
  const { line } = cell;
  const verdict = el("p", { class: "verdict" }, markOf(cell), el("b", {}, stateOf(cell)));
  const details = await detailsOf(cell).then(
    (found) => drawDetails(cell, found),
    (error) => el("p", { class: "warning" }, `The details cannot be read; build the report again. ${error}`),
  );
  showPanel(line, `${line.sheet.sdk} ${cell.release}`, verdict, details);
}

function drawDetails(cell, { record, notes, rerun, folder, bundle, history }) {
  const stale = "The scenario or its SDK's recipe has changed since this record was made.";
  const telling = record.observations.findIndex((attempt) => attempt.verdict === record.verdict);
  return [
    record.summary && el("p", { class: "lines" }, record.summary),
    [cell.stale && stale, ...notes].map((note) => note && el("p", { class: "warning" }, note)),
    facts([
      ["Signature", record.signature && record.signature !== record.summary && el("code", {}, record.signature)],
      ["Reported", record.reported],
      ["Reference", record.reference],
      ["Minimal repro", bundle && fileLink(`${bundle}/`, bundle)],
      ["Rerun", el("code", {}, rerun)],
    ]),
    drawExplanation(cell),
    record.observations.length && [
      el("h3", {}, "Attempts"),
      list(record.observations, 20, (attempt, n) => drawAttempt(attempt, n, record, folder, n === telling)),
    ],
    drawOverReleases(cell.line, cell),
    el("h3", {}, "Environment"),
    drawEnvironment(record),
    history.length && [el("h3", {}, "Every run of this cell"), drawHistory(history, record)],
  ];
}

function drawAttempt(attempt, n, record, folder, open) {
  const ending = attempt.signal ?? ("exit_code" in attempt && `exit ${attempt.exit_code}`);
  const figures = [ending, `${attempt.seconds ?? 0} s`, `${attempt.peak_mib ?? 0} MiB`].filter(Boolean);
  const texts = [
    ["End of the log", attempt.excerpt],
    ["Python stack", attempt.python_stack],
    ["Native stack", attempt.native_stack],
  ];
  return disclosure("attempt", [`${n + 1}. ${attempt.verdict} `, quiet(figures.join(" · "))], () => [
    facts([
      ["Outcome", attempt.summary !== record.summary && attempt.summary],
      ["Last phase", attempt.phase],
      ["SDK that ran", attempt.sdk_version],
      ["Memory growth", attempt.growth_mib && `${attempt.growth_mib} MiB`],
      ["Evidence of GPU use", attempt.gpu?.evidence],
      ["Peak on the GPU", attempt.gpu?.peak_mib && `${attempt.gpu.peak_mib} MiB`],
      ["Also on the GPU", attempt.gpu?.neighbour],
      ["Precision", attempt.precision],
      ["Nodes", Object.entries(attempt.nodes ?? {}).map(([kind, n]) => `${n} on ${kind}`).join(", ")],
      ["Notes", attempt.notes?.join("\n")],
      ["Whole log", attempt.log && fileLink(`${folder}/${attempt.log}`, attempt.log)],
    ]),
    texts.map(([name, text]) => text && [el("h4", {}, name), el("pre", { tabindex: 0 }, text.replace(/^\n+/, ""))]),
  ], open);
}

function drawOverReleases(line, chosen) {
  return [
    el("h3", {}, "Over releases"),
    el("p", {}, line.story),
    drawCharts(line, chosen),
    list(line.spans, 5, (span) => facts([
      ["Last good", edgeButton(span, span.lastGood)],
      ["First bad", edgeButton(span, span.firstBad, span.start)],
      ["Not measured", span.skipped.join(", ")],
      ["What changed", span.changed || "nothing that was recorded"],
    ])),
  ];
}

function drawEnvironment(record) {
  const [installed, device] = [record.environment ?? {}, record.hardware ?? {}];
  const pairs = (mapping, between) => Object.entries(mapping ?? {}).map((pair) => pair.join(between)).join(", ");
  const traits = [
    device.model, device.name, device.memory_mib && `${device.memory_mib} MiB`,
    device.compute_capability && `compute capability ${device.compute_capability}`,
  ];
  return facts([
    ["Python", installed.python],
    ["Packages", pairs(installed.packages, " ")],
    ["Resolved as of", installed.as_of?.slice(0, 10)],
    ["Wheel", installed.wheel],
    ["Build", record.build],
    ["Image", [record.image, installed.image_id].filter(Boolean).join("\n")],
    ["Device", [record.device, ...traits].filter(Boolean).join(", ")],
    ["Driver", device.driver],
    ["Instructions", device.instruction_sets],
    ["Limits", pairs(record.limits, " ")],
    ["Host", `${record.host} (${record.runner})`],
    ["Run", record.run],
    ["Recorded", timeOf(record.time)],
  ]);
}

function drawHistory(history, record) {
  const headings = [{ short: "When" }, { short: "Verdict" }, "Host", "Remarks"];
  return table(headings, history.reverse(), 20, ([time, verdict, signature, host, run, hash, build]) => {
    const remarks = [
      run === record.run && time === record.time && "shown above",
      hash !== record.hash && "another form of the scenario",
      build && build !== record.build && "another build",
      signature,
    ];
    return [timeOf(time), verdict, host, remarks.filter(Boolean).join("; ")];
  });
}

const timeOf = (time) => time && `${time.slice(0, 16).replace("T", " ")} UTC`;

/** Only a GitHub issue or a web address becomes a link. */
function drawSource({ source }) {
  const issue = /^([\w-]+\/[\w.-]+)#(\d+)$/.exec(source);
  const href = issue ? `https://github.com/${issue[1]}/issues/${issue[2]}` : source;
  return /^https?:\/\/\S+$/.test(href) ? el("a", { href, rel: "noreferrer" }, source) : source;
}
