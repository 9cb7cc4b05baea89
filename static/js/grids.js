// Sorting, filters and paging go through the URL. Selecting and quick filtering stay in the page.
import { all, on, whenChanged } from "./dom.js";
import { refresh } from "./live.js";

const TYPING_PAUSE_MS = 200;
let typing;

function show(control, change) {
  const grid = control.closest("[data-grid]");
  const url = new URL(grid.dataset.src ?? location.href, location.href);
  change(url);
  if (grid.dataset.src) grid.dataset.src = url.pathname + url.search;
  else history.replaceState(null, "", url);
  refresh(grid);
}

function setParameter(control) {
  const value = control.type === "checkbox" && !control.checked ? "" : control.value;
  show(control, ({ searchParams }) => {
    if (value) searchParams.set(control.dataset.param, value);
    else searchParams.delete(control.dataset.param);
    searchParams.delete("page");
  });
}

on("click", "[data-grid] [data-grid-link]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  show(link, (url) => { url.search = link.search; });
});

on("input", "[data-param]", (control) => {
  if (control.type !== "search") return setParameter(control);
  clearTimeout(typing);
  typing = setTimeout(setParameter, TYPING_PAUSE_MS, control);
});

on("keydown", "input[data-param], input[data-filter]", (_, event) => {
  if (event.key === "Enter") event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const search = (document.querySelector("dialog[open]") ?? document).querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

const scopeOf = (element) => element.closest("[data-selection], form, .card");
const boxesIn = (scope) => all("[data-select]:enabled", scope).filter((box) => !box.closest("[hidden]"));

function update() {
  for (const input of all("[data-filter]")) {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of all(input.dataset.filter)) {
      const text = (row.dataset.text ?? row.textContent).toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  }
  for (const master of all("[data-select-all]")) {
    const boxes = boxesIn(scopeOf(master));
    const ticked = boxes.filter((box) => box.checked).length;
    master.checked = ticked > 0 && ticked === boxes.length;
    master.indeterminate = ticked > 0 && ticked < boxes.length;
  }
  const count = (element) => all("[data-select]:checked", scopeOf(element)).length;
  for (const label of all("[data-selected-count]")) label.textContent = count(label);
  for (const button of all("[data-needs-selection]")) button.disabled = count(button) === 0;
}

on("change", "[data-select-all]", (master) => {
  for (const box of boxesIn(scopeOf(master))) box.checked = master.checked;
  update();
}, { capture: true });

let lastClicked;
on("click", "[data-select]", (box, event) => {
  const boxes = boxesIn(scopeOf(box));
  if (event.shiftKey && boxes.includes(lastClicked)) {
    const [from, to] = [boxes.indexOf(box), boxes.indexOf(lastClicked)].sort((a, b) => a - b);
    for (const between of boxes.slice(from, to + 1)) between.checked = box.checked;
  }
  lastClicked = box;
});

on("change", "[data-select]", update);
on("input", "[data-filter]", update);
whenChanged(update);
