
// An item stays if each word is in it, or in the heading of a section or a group that holds it.
const box = document.querySelector("search input");
const holders = [...document.querySelectorAll("main section, main details")];
const wasOpen = new Map(holders.map((each) => [each, each.open]));
const texts = new Map();
for (const item of document.querySelectorAll(".item")) texts.set(item, item.textContent.toLowerCase());
for (const holder of holders) {
  const heading = holder.firstElementChild.matches("h2, summary") ? holder.firstElementChild.firstChild.textContent : "";
  for (const item of holder.querySelectorAll(".item")) texts.set(item, `${texts.get(item)} ${heading.toLowerCase()}`);
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const [item, text] of texts) item.hidden = !words.every((word) => text.includes(word));
  for (const holder of holders) {
    const left = holder.querySelectorAll(".item:not([hidden])").length;
    holder.hidden = !left;
    if (holder.matches("details")) holder.open = words.length > 0 || wasOpen.get(holder);
    if (holder.matches(".group")) holder.querySelector(".count").textContent = left;
  }
  for (const table of document.querySelectorAll(".list")) table.hidden = !table.querySelector(".item:not([hidden])");
  const left = document.querySelectorAll(".item:not([hidden])").length;
  document.querySelector("search output").value = words.length ? `${left} of ${texts.size} entries` : "";
}

box.addEventListener("input", filter);
box.parentElement.hidden = false;
