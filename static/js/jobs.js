// The Jobs page: editing in place, and moving by pointer and by keyboard.
import { all, on } from "./dom.js";
import { refresh } from "./live.js";

const page = () => document.getElementById("jobs");
const isSwitch = (input) => input.type === "checkbox";
const shown = (input) => String(isSwitch(input) ? input.checked : input.value);
const saved = (input) => String(isSwitch(input) ? input.defaultChecked : input.defaultValue);

function showSaved(input) {
  if (isSwitch(input)) input.checked = input.defaultChecked;
  else input.value = input.defaultValue;
}

// Requests take turns, so that an early reply never paints over a later edit.
let queue = Promise.resolve();
let waiting = 0;
function inTurn(step) {
  waiting += 1;
  page().ariaBusy = "true";
  queue = queue.then(step).catch(() => {}).then(() => {
    waiting -= 1;
    page().ariaBusy = waiting ? "true" : null;
  });
}
addEventListener("beforeunload", (event) => waiting && event.preventDefault());

// Pressing a button also ends an edit. Its request waits, so that Settings or Run sees that edit.
on("htmx:confirm", "main button", (_, event) => {
  if (!waiting || event.detail.question) return;
  event.preventDefault();
  queue.then(() => event.detail.issueRequest(true));
});

// What a field held when typing began. A refresh meanwhile may bring a value that the user has not seen.
const began = new WeakMap();
const unsent = new WeakMap();
on("input", "[data-field]", (input) => began.has(input) || began.set(input, unsent.get(input) ?? saved(input)));

on("change", "[data-field]", (input) => {
  const row = input.closest("tr");
  const values = { field: input.dataset.field, old: began.get(input) ?? saved(input), value: shown(input) };
  began.delete(input);
  unsent.set(input, values.value);
  inTurn(() => htmx.ajax("POST", row.dataset.set, { source: row, target: row, swap: "morph", values }).finally(() => {
    inTurn(() => {
      if (unsent.get(input) === values.value) unsent.delete(input);
      showAllSaved();
    });
  }));
});

// A field that was typed in keeps its text whatever the markup says, also after a refusal.
function showAllSaved() {
  for (const input of all("[data-field]")) {
    if (!began.has(input) && !unsent.has(input) && shown(input) !== saved(input)) showSaved(input);
  }
}

on("focusout", "[data-field]", (input) => began.delete(input));

on("keydown", "#jobs tbody tr", (row, event) => {
  const { key, target } = event;
  const isArrow = key === "ArrowUp" || key === "ArrowDown";
  if (event.altKey && isArrow) {
    event.preventDefault();
    row.querySelector(`[data-key=${key}]`)?.dispatchEvent(new Event("click"));
  } else if (target.dataset.field && key === "Escape") {
    began.delete(target);
    showSaved(target);
  } else if (target.dataset.field && (key === "Enter" || (isArrow && !target.list))) {
    event.preventDefault();
    const column = all(`#jobs [data-field="${target.dataset.field}"]`);
    const next = column[column.indexOf(target) + (key === "ArrowUp" || event.shiftKey ? -1 : 1)] ?? target;
    target.blur();
    next.focus();
    next.select();
  }
});

document.addEventListener("jobsChanged", ({ target, detail: { focus, field, index, size } }) => {
  target.closest("dialog")?.close();
  inTurn(async () => {
    const held = document.activeElement.dataset.field;
    await refresh(page());
    if (focus && !document.getElementById(focus)) {
      const asked = Number(new URLSearchParams(location.search).get("size")) || size;
      history.replaceState(null, "", `?size=${asked}&page=${Math.floor(index / asked) + 1}`);
      for (const filter of all("#jobs .toolbar [data-param]")) filter.value = "";
      await refresh(page());
    }
    showAllSaved();
    const input = document.getElementById(focus)?.querySelector(`[data-field="${field || held || "name"}"]`);
    input?.focus();
    if (field) input?.select();
  });
});

on("htmx:configRequest", "#from-documents", (form, { detail }) => {
  detail.parameters.documents = all("[name=document]:checked", form).map((box) => box.value).join("\n");
});

let dragged;
const clearMarks = () => all("#jobs [data-drop]").forEach((element) => delete element.dataset.drop);

on("dragstart", ".grip", (grip, event) => {
  dragged = grip.closest("tr");
  event.dataTransfer.effectAllowed = "move";
  event.dataTransfer.setData("text/plain", "");
  event.dataTransfer.setDragImage(dragged, 20, 16);
});

document.addEventListener("dragend", () => {
  dragged = undefined;
  clearMarks();
});

/** The row or group that the pointer is over, and whether it is over its lower half. */
function placeAt(row, { clientY }) {
  const element = dragged.matches(".group") ? row.parentElement : row;
  const { top, height } = element.getBoundingClientRect();
  return { element, isBelow: element.matches(".group, .vacant") || clientY > top + height / 2 };
}

on("dragover", "#jobs tbody tr", (row, event) => {
  if (!dragged) return;
  event.preventDefault();
  clearMarks();
  const { element, isBelow } = placeAt(row, event);
  element.dataset.drop = isBelow ? "below" : "above";
});

on("drop", "#jobs tbody tr", (row, event) => {
  if (!dragged) return;
  event.preventDefault();
  const { element, isBelow } = placeAt(row, event);
  const { base } = page().dataset;
  const url = dragged.matches(".group") ? `${base}groups/${dragged.dataset.pk}/do/drop/` : `${base}do/drop/?job=${dragged.dataset.pk}`;
  const before = (isBelow ? element.nextElementSibling : element)?.dataset.pk ?? "";
  const source = dragged;
  inTurn(() => htmx.ajax("POST", url, { source, swap: "none", values: { group: row.parentElement.dataset.pk, before } }));
});
