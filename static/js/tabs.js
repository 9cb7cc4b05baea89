// Tabs within one page: each [role=tab] names its panel in aria-controls.
import { all, itemForKey, on, whenChanged } from "./dom.js";

const chosen = new WeakMap();
const tabsOf = (list) => all("[role=tab]", list);
const panelOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

function select(tab) {
  const list = tab.closest("[role=tablist]");
  chosen.set(list, tab);
  for (const each of tabsOf(list)) {
    each.ariaSelected = each === tab;
    each.tabIndex = each === tab ? 0 : -1;
    panelOf(each).hidden = each !== tab;
  }
}

on("click", "[role=tab]", select);

on("keydown", "[role=tablist]", (list, event) => {
  const tab = itemForKey(tabsOf(list), event.key, ["ArrowLeft", "ArrowRight"]);
  if (!tab) return;
  event.preventDefault();
  tab.focus();
  tab.click();
});

whenChanged(() => {
  for (const list of all("[role=tablist]")) {
    const tabs = tabsOf(list);
    select(
      tabs.find((tab) => tab === chosen.get(list))
        ?? tabs.find((tab) => panelOf(tab).querySelector(".field-error"))
        ?? tabs.find((tab) => tab.ariaSelected === "true")
        ?? tabs[0],
    );
  }
});
