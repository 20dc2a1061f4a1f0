// Everything on the page is made here, from text nodes, so no log or title can become markup.

const COLOUR_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

const plain = (text) => String(text).replace(COLOUR_CODES, "").replace(UNPRINTABLE, "\ufffd");
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Empty children are left out, so that `condition && child` works. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, plain(value));
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child instanceof Node ? child : plain(child));
  }
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (...children) => el("span", { class: "quiet" }, children);
const action = (text, click) => el("button", { type: "button", class: "link", click }, text);

/** Always relative, so that no path in a ledger can name a scheme or a host. */
function fileLink(path, text) {
  return el("a", { href: `./${path.split("/").map(encodeURIComponent).join("/")}` }, text);
}

/** Adds `size` items to `parent`, and returns a button that adds as many again. */
function paged(parent, items, size, show) {
  let shown = 0;
  const button = el("button", { type: "button", class: "more" });
  const add = () => {
    fill(parent, {}, items.slice(shown, shown + size).map((item, n) => show(item, shown + n)));
    shown += size;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
  };
  button.addEventListener("click", () => {
    const before = parent.querySelectorAll("button, summary").length;
    add();
    // The button may be gone now; the keyboard goes on from the first new item.
    parent.querySelectorAll("button, summary")[before]?.focus();
  });
  add();
  return button;
}

function list(items, size, show, tag = "div") {
  const parent = el(tag);
  return [parent, paged(parent, items, size, show)];
}

/** `row` gives an item's cells. A heading given as {short} is for a column whose words must not break. */
function table(headings, items, size, row) {
  const body = el("tbody");
  const cell = (content, n) => el("td", { class: headings[n].short ? "short" : "lines" }, content);
  const more = paged(body, items, size, (item) => el("tr", {}, row(item).map(cell)));
  const head = el("tr", {}, headings.map((each) => el("th", { scope: "col" }, each.short ?? each)));
  return [el("div", { class: "scroll" }, el("table", { class: "list" }, el("thead", {}, head), body)), more];
}

/** A disclosure whose content is made when it is first opened. */
function disclosure(kind, summary, content, open = false) {
  const node = el("details", { class: kind }, el("summary", {}, summary));
  const make = () => node.childElementCount === 1 && node.append(el("div", {}, content()));
  node.addEventListener("toggle", make);
  if (open) make();
  node.open = open;
  return node;
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el("dl", {}, known.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return [...groups.values()];
}
