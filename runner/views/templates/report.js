"use strict";
// The page is whole without this script, which adds search, shortcuts and the theme switch.
const MOST_MATCHES = 5000;
const MOST_OPENED = 30;
const byId = (id) => document.getElementById(id);
const [search, errorsOnly, unfold] = ["search", "errors", "unfold"].map(byId);
const entries = [...document.querySelectorAll(".entry")];
const steps = [...document.querySelectorAll(".step")];
let texts, pending, relabelling, matches = [], current = 0, openedBySearch = [];

const isShown = (entry) => !entry.hidden && (!errorsOnly.checked || entry.matches(".has-error"));

// Every text on the page, folded or not, but for headings and figures that repeat other text.
function textsIn(parent, entry, found) {
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    if (node.nodeType === Node.TEXT_NODE) found.push({ node, text: node.data, entry });
    else if (node.classList.contains("code")) found.push({ node, text: node.textContent, entry });
    else if (!node.classList.contains("echo")) textsIn(node, node.classList.contains("entry") ? node : entry, found);
  }
  return found;
}

// A program is searched as one text, though highlighting has split it into many nodes.
function pointIn(node, offset) {
  for (const child of node.childNodes) {
    const length = child.textContent.length;
    if (offset <= length) return pointIn(child, offset);
    offset -= length;
  }
  return [node, offset];
}

// Fills `matches`, and returns the timeline's entries that hold one.
function find(query) {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "giu");
  const holders = new Set();
  texts ??= textsIn(document.querySelector("main"), null, []);
  for (const { node, text, entry } of texts) {
    if (errorsOnly.checked && !entry?.matches(".has-error")) continue;
    pattern.lastIndex = 0;
    for (let match; (match = pattern.exec(text)); ) {
      holders.add(entry);
      if (matches.length > MOST_MATCHES) break;
      const [startContainer, startOffset] = pointIn(node, match.index);
      const [endContainer, endOffset] = pointIn(node, pattern.lastIndex);
      matches.push(new StaticRange({ startContainer, startOffset, endContainer, endOffset }));
    }
  }
  return holders;
}

function filter() {
  clearTimeout(pending);
  pending = undefined;
  for (const fold of openedBySearch) fold.open = false;
  [matches, current, openedBySearch] = [[], 0, []];
  const query = search.value.trim();
  const holders = query && find(query);
  for (const entry of entries) entry.hidden = Boolean(holders) && !holders.has(entry);
  if (holders && holders.size <= MOST_OPENED) {
    for (const match of matches) openedBySearch.push(...openAround(match.startContainer.parentElement));
  }
  byId("nothing").hidden = entries.some(isShown);
  byId("next").hidden = byId("previous").hidden = !matches.length;
  byId("count").value = query ? "No matches" : "";
  paint("match", matches);
  paint("current", []);
  if (matches.length) goToMatch(0);
}

function paint(name, ranges) {
  CSS.highlights?.set(name, new Highlight(...ranges));
}

function openAround(element) {
  const opened = [];
  for (let fold; (fold = element?.closest("details")); element = fold.parentElement) {
    if (!fold.open) opened.push(fold);
    fold.open = true;
  }
  return opened;
}

function goToMatch(move) {
  const total = Math.min(matches.length, MOST_MATCHES);
  if (!total) return;
  current = (current + move + total) % total;
  const { startContainer: node, startOffset, endContainer, endOffset } = matches[current];
  const more = matches.length > total ? "+" : "";
  byId("count").value = `${(current + 1).toLocaleString("en")} of ${total.toLocaleString("en")}${more}`;
  openedBySearch.push(...openAround(node.parentElement));
  const range = new Range();
  range.setStart(node, startOffset);
  range.setEnd(endContainer, endOffset);
  paint("current", [range]);
  const box = node.parentElement.closest(".long");
  if (box) box.scrollTop += range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
  const { top, bottom } = range.getBoundingClientRect();
  if (top < barHeight() || bottom > innerHeight) scrollBy(0, top - innerHeight / 3);
}

const barHeight = () => document.querySelector(".bar").offsetHeight;

// From the step that has the focus, else from what is on the screen.
function goToStep(move) {
  const shown = steps.filter((step) => isShown(step.parentElement));
  const here = shown.indexOf(document.activeElement.closest(".step"));
  const onScreen = () => shown.find((step) => step.getBoundingClientRect().bottom > barHeight());
  const step = here < 0 ? onScreen() ?? shown.at(-1) : shown[here + move];
  step?.firstElementChild.focus();
}

// A link to a step opens it, even one that a filter has hidden.
function reveal(id) {
  const step = byId(id);
  if (!step?.matches(".step")) return;
  if (!isShown(step.parentElement)) {
    search.value = "";
    errorsOnly.checked = false;
    filter();
  }
  step.open = true;
  step.scrollIntoView();
  step.firstElementChild.focus({ preventScroll: true });
}

const allAreOpen = () => steps.every((step) => step.open || !isShown(step.parentElement));

function labelUnfold() {
  unfold.textContent = allAreOpen() ? "Close all" : "Open all";
}

function toggleAll() {
  const open = !allAreOpen();
  for (const step of steps) if (isShown(step.parentElement)) step.open = open;
  labelUnfold();
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const shortcuts = new Map([
  ["/", () => { search.focus(); search.select(); }],
  ["j", () => goToStep(1)],
  ["k", () => goToStep(-1)],
  ["e", () => errorsOnly.click()],
  ["o", toggleAll],
  ["t", toggleTheme],
]);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target !== search) {
    if (!shortcuts.has(event.key)) return;
    event.preventDefault();
    shortcuts.get(event.key)();
  } else if (event.key === "Enter") {
    if (pending) filter();
    else goToMatch(event.shiftKey ? -1 : 1);
  } else if (event.key === "Escape") {
    search.value = "";
    filter();
    search.blur();
  }
});
search.addEventListener("input", () => {
  clearTimeout(pending);
  pending = setTimeout(filter, 150);
});
errorsOnly.addEventListener("change", () => {
  filter();
  labelUnfold();
  if (!matches.length) byId("timeline").scrollIntoView();
});
byId("next").addEventListener("click", () => goToMatch(1));
byId("previous").addEventListener("click", () => goToMatch(-1));
byId("theme").addEventListener("click", toggleTheme);
unfold.addEventListener("click", toggleAll);
byId("timeline").addEventListener("toggle", () => {
  // Opening all sends one event for each step.
  cancelAnimationFrame(relabelling);
  relabelling = requestAnimationFrame(labelUnfold);
}, true);
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
// A second click on the same link changes no hash.
addEventListener("click", (event) => {
  const link = event.target.closest("a")?.getAttribute("href");
  if (link && link === location.hash) reveal(link.slice(1));
});

for (const part of document.querySelectorAll("[data-needs-script]")) part.hidden = false;
unfold.hidden = !steps.length;
labelUnfold();
reveal(location.hash.slice(1));
