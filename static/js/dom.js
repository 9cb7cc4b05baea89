/** Handle an event on any element that matches, now or later. */
export function on(type, selector, handle, options) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }, options);
}

/** Run now, and whenever HTMX has changed the page. */
export function whenChanged(update) {
  update();
  document.addEventListener("htmx:afterSwap", () => update());
}

export function all(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

/** The item that an arrow, Home or End key leads to, if any. */
export function itemForKey(items, key, [back, forward]) {
  const index = items.indexOf(document.activeElement);
  const moves = { [back]: Math.max(index, 0) - 1, [forward]: (index + 1) % items.length, Home: 0, End: -1 };
  return key in moves ? items.at(moves[key]) : undefined;
}
