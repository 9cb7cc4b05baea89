// The mapping editor: growing lists, focus after each change, arrow keys in the diagram, and unsaved work.
import { all, itemForKey, on } from "./dom.js";

let unsaved = false;
let scrolled = 0;

on("input", "[data-cells] > :last-child input", (input) => {
  const row = input.parentElement;
  const blank = row.cloneNode(true);
  for (const cell of all("input", blank)) cell.value = "";
  row.after(blank);
});

on("click", "[data-remove-cells]", (button) => {
  const next = button.parentElement.nextElementSibling;
  button.parentElement.remove();
  next.querySelector("input").focus();
  next.dispatchEvent(new Event("input", { bubbles: true }));
});

on("keydown", ".flow-box", (_, event) => {
  const box = itemForKey(all(".flow-box"), event.key, ["ArrowLeft", "ArrowRight"]);
  if (!box) return;
  event.preventDefault();
  box.focus();
});

// A slow preview must not draw over the editor that has taken the place of its own.
on("htmx:beforeRequest", "#rows", (rows, { detail }) => {
  detail.target.addEventListener("htmx:beforeSwap", (swap) => { swap.detail.shouldSwap &&= rows.isConnected; });
});

document.addEventListener("htmx:beforeSwap", () => { scrolled = document.getElementById("flow").scrollLeft; });

on("htmx:afterSwap", "#editor", (editor, event) => {
  if (event.target !== editor) return;
  document.getElementById("flow").scrollLeft = scrolled;
  const selected = editor.querySelector(".flow-box[aria-pressed=true]");
  selected.scrollIntoView({ block: "nearest", inline: "nearest" });
  const wanted = {
    node: editor.querySelector("#node :is(input, select, textarea)"),
    parameter: all("[name=parameter-name]").at(-1) ?? editor.querySelector("#add-parameter"),
    name: editor.querySelector("#name"),
  }[editor.dataset.focus];
  (wanted ?? (editor.contains(document.activeElement) ? null : selected))?.focus();
});

on("input", "#editor", () => { unsaved = true; });
on("click", "#editor [name=action]:not(.flow-box)", () => { unsaved = true; });
document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (event.detail.xhr.getResponseHeader("HX-Redirect")) unsaved = false;
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
