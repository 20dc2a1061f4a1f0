// One SDK's scenarios by release. A large grid is drawn a page at a time.

const PLACES_PER_PAGE = 2400;
const MOST_LINES = 150;
const MOST_COLUMNS = 120;
const LINES_PER_HEADING = 20;

/** `lines` are those that the filters leave; `fits` says which of their cells were asked for. */
function drawSheet(sheet, lines, fits, sheets, mostColumns = MOST_COLUMNS) {
  const used = new Set();
  for (const line of lines) for (const cell of line.cells) used.add(cell.column);
  const columns = [...used].sort((a, b) => a - b).slice(-mostColumns);
  const heading = (column) => el("th", { scope: "col", class: "release" }, el("span", {}, labelOf(sheet, column)));
  const corner = el("th", { scope: "col", class: "side" }, el("h2", {}, sheet.sdk), `Newest is ${sheet.newest}`);
  const body = el("tbody");
  const grid = el(
    "table",
    { class: "grid", role: "grid", "aria-label": sheet.sdk, keydown: moveFocus, focusin: keepTabStop },
    el("thead", {}, el("tr", {}, corner, columns.map(heading))),
    body,
  );
  // A grid that fits a page is shown whole; larger ones share a page.
  const places = lines.length * used.size <= PLACES_PER_PAGE ? PLACES_PER_PAGE : PLACES_PER_PAGE / sheets;
  const size = Math.max(5, Math.min(MOST_LINES, Math.floor(places / columns.length)));
  const more = paged(body, lines, size, (line, n) => [
    n % LINES_PER_HEADING === 0 && n > 0 && el("tr", { "aria-hidden": "true" }, el("td"), columns.map(heading)),
    (line.scenario !== lines[n - 1]?.scenario || n % LINES_PER_HEADING === 0) && drawScenario(line, columns.length),
    drawLine(line, columns, fits),
  ]);
  body.querySelector("button").tabIndex = 0;
  const widen = () => {
    const wider = drawSheet(sheet, lines, fits, sheets, mostColumns * 2);
    node.replaceWith(wider);
    wider.querySelector("button").focus();
  };
  const earlier = used.size > columns.length && el(
    "button", { type: "button", class: "more", click: widen },
    `Show earlier releases (${(used.size - columns.length).toLocaleString("en")} left)`,
  );
  const node = el("div", { class: "sheet" }, el("div", { class: "scroll" }, grid), more, earlier);
  return node;
}

function drawScenario(line, columns) {
  const text = el("div", {}, el("b", {}, line.scenario), " ", line.title);
  return el("tr", { class: "scenario" }, el("th", { colspan: columns + 1 }, text));
}

function drawLine(line, columns, fits) {
  const cells = new Map(line.cells.map((cell) => [cell.column, cell]));
  const name = action(line.variant, () => openLine(line));
  name.tabIndex = -1;
  return el(
    "tr", {},
    el("th", { scope: "row", class: "side" }, name, " ", quiet(shortened(line.story))),
    columns.map((column) => el("td", {}, cells.has(column) && drawCell(cells.get(column), fits))),
  );
}

/** The end of a story says what was only reported, or not measured, so the middle gives way. */
const shortened = (story) => (story.length > 150 ? `${story.slice(0, 90)} … ${story.slice(-45)}` : story);

/** A grid too wide for the window starts at its newest releases, and says that there are more. */
function scrollToNewest() {
  const wide = [...document.querySelectorAll(".sheet .scroll")].filter((box) => box.scrollWidth > box.clientWidth + 4);
  for (const box of wide) {
    box.querySelector("thead .side").append(el("div", {}, "← Scroll for earlier releases"));
    box.scrollLeft = box.scrollWidth;
  }
}

function drawCell(cell, fits) {
  const state = `${cell.release}: ${stateOf(cell)}${cell.noted ? " · has a note" : ""}`;
  return el("button", {
    type: "button",
    class: classesOf(cell) + (fits(cell) ? "" : " faded"),
    tabindex: -1,
    title: state,
    "aria-label": `${nameOf(cell.line)} ${state}`,
    click: () => openCell(cell),
  });
}

/** A grid is one stop for the Tab key, at the place last visited. */
function keepTabStop({ currentTarget, target }) {
  currentTarget.querySelector("[tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
}

function moveFocus(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const row = event.target.closest("tr");
  const buttons = [...row.querySelectorAll("button")];
  const place = buttons.indexOf(event.target);
  const nearestIn = (direction) => {
    let other = row[direction];
    while (other && !other.querySelector("button")) other = other[direction];
    const distance = (button) => Math.abs(button.parentNode.cellIndex - event.target.parentNode.cellIndex);
    return other && [...other.querySelectorAll("button")].sort((a, b) => distance(a) - distance(b))[0];
  };
  const find = {
    ArrowLeft: () => buttons[place - 1],
    ArrowRight: () => buttons[place + 1],
    ArrowUp: () => nearestIn("previousElementSibling"),
    ArrowDown: () => nearestIn("nextElementSibling"),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  }[event.key];
  if (!find) return;
  event.preventDefault();
  find()?.focus();
}
