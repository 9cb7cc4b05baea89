// A button with data-menu opens the popover that follows it.
import { all, itemForKey, on } from "./dom.js";

const GAP = 6;
const itemsOf = (menu) => all("a[href], button:enabled", menu);

function place(menu) {
  const button = menu.previousElementSibling.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = menu;
  const left = button.right - width < GAP ? button.left : button.right - width;
  const top = button.bottom + GAP + height > innerHeight ? button.top - GAP - height : button.bottom + GAP;
  Object.assign(menu.style, { left: `${left}px`, top: `${Math.max(top, GAP)}px` });
}

// Linking the two on use spares every row of a grid an id, and leaves Escape and outside clicks to the browser.
on("click", "[data-menu]", (button) => { button.popoverTargetElement = button.nextElementSibling; });

on("beforetoggle", ".menu", (menu, event) => {
  if (event.newState !== "open") return;
  requestAnimationFrame(() => {
    place(menu);
    itemsOf(menu)[0]?.focus({ preventScroll: true });
  });
}, { capture: true });

on("click", ".menu :is(a, button)", (item) => item.closest(".menu").hidePopover(), { capture: true });

on("keydown", ".menu", (menu, event) => {
  if (event.key === "Tab") menu.hidePopover();
  const item = itemForKey(itemsOf(menu), event.key, ["ArrowUp", "ArrowDown"]);
  if (!item) return;
  event.preventDefault();
  item.focus();
});

for (const type of ["scroll", "resize"]) {
  addEventListener(type, () => all(".menu:popover-open").forEach(place), { capture: true, passive: true });
}
