import { all, on, whenChanged } from "./dom.js";
import { toast } from "./toasts.js";

// data-show-when="load=keys|cdc" shows an element only while that control has one of those values.
function isWanted(element) {
  const [name, values] = element.dataset.showWhen.split("=");
  const controls = all(`[name="${CSS.escape(name)}"]:enabled`, element.closest("form") ?? document);
  const chosen = controls.filter((control) => control.checked || !control.matches("[type=checkbox], [type=radio]"));
  const current = chosen.length ? chosen.map((control) => control.value) : [""];
  return values.split("|").some((value) => current.includes(value));
}

function update() {
  for (const element of all("[data-show-when]")) {
    element.hidden = !isWanted(element);
    // A hidden control is not posted. One that the server disabled stays disabled.
    for (const control of all(":is(input, select, textarea):is(:enabled, [data-put-away])", element)) {
      control.disabled = control.toggleAttribute("data-put-away", !!control.closest("[data-show-when][hidden]"));
    }
  }
}

document.addEventListener("input", update);
document.addEventListener("change", update, { capture: true });
whenChanged(update);

on("click", "[data-copy]", async (button) => {
  const source = document.querySelector(button.dataset.copy);
  // Browsers offer the clipboard to secure pages only.
  if (!navigator.clipboard) return getSelection().selectAllChildren(source);
  await navigator.clipboard.writeText(source.value ?? source.textContent);
  toast("Copied.", "success");
});
