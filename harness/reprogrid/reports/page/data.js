// Reads what page_data.py wrote.

const INDEX = JSON.parse(document.getElementById("index").textContent);
const FAILED = ["reproduced", "different"];
const SHEETS = readSheets(INDEX.texts);

function labelOf(sheet, column) {
  const release = sheet.releases[column];
  return Object.hasOwn(sheet.labels, release) ? sheet.labels[release] : release;
}

function readSheets(texts) {
  let number = 0;
  const readCell = (line, [column, verdict, surprise, cause, claim, share, flags, seconds, mib]) => ({
    number: number++, line, column, seconds, mib,
    release: line.sheet.releases[column], label: labelOf(line.sheet, column),
    verdict: texts[verdict], surprise: texts[surprise], cause: texts[cause],
    claim: texts[claim], share: texts[share],
    stale: Boolean(flags & 1), flaky: Boolean(flags & 2), noted: Boolean(flags & 4),
  });
  const readLine = (sheet, [scenario, variant, title, source, device, model, image, story, stale, spans, cells]) => {
    const line = {
      sheet, stale,
      scenario: texts[scenario], variant: texts[variant], title: texts[title], source: texts[source],
      device: texts[device], model: texts[model], image: texts[image], story: texts[story],
      spans: null, cells: null,
    };
    line.spans = spans.map(([lastGood, firstBad, firstFixed, skipped, changed, start, end]) => (
      { line, lastGood, firstBad, firstFixed, skipped, changed: texts[changed], start: texts[start], end: texts[end] }
    ));
    line.cells = cells.map((cell) => readCell(line, cell));
    return line;
  };
  for (const sheet of INDEX.sheets) sheet.lines = sheet.lines.map((line) => readLine(sheet, line));
  return INDEX.sheets;
}

async function detailsOf(cell) {
  const packed = document.getElementById(`chunk-${Math.floor(cell.number / INDEX.chunk)}`).textContent;
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).json())[cell.number % INDEX.chunk];
}

const nameOf = (line) => `${line.scenario} (${line.variant})`;

/** A cell's state in words: all that its mark shows, and what is expected of one that was not measured. */
function stateOf(cell) {
  return [
    cell.stale ? `stale, was ${cell.verdict}` : cell.verdict,
    cell.flaky && (cell.share ? `flaky: ${cell.share}` : "flaky between runs"),
    cell.surprise && `unexpected: ${cell.surprise}`,
    cell.claim && `expectation: ${cell.claim}`,
  ].filter(Boolean).join(" · ");
}

function classesOf(cell) {
  return ["mark", cell.verdict, ...["stale", "flaky", "noted", "surprise"].filter((name) => cell[name])].join(" ");
}

const markOf = (cell) => el("span", { class: classesOf(cell), "aria-hidden": "true" });
