// A region with an id and data-live fetches itself again, until a reply comes without that attribute.
import { all } from "./dom.js";

const DEFAULT_SECONDS = 2;
const due = new WeakMap();

export function refresh(region, headers = {}) {
  const url = region.dataset.src ?? location.pathname + location.search;
  return htmx.ajax("GET", url, { source: region, target: region, swap: "morph", headers });
}

function nextTime(region) {
  return Date.now() + 1000 * (Number(region.dataset.live) || DEFAULT_SECONDS);
}

async function poll(region) {
  due.set(region, Infinity);
  const offline = await refresh(region, { "X-Poll": "true" }).then(() => false, () => true);
  document.getElementById("offline").hidden = !offline;
  due.set(region, nextTime(region));
}

setInterval(() => {
  if (document.hidden) return;
  for (const region of all("[data-live]")) {
    if (!due.has(region)) due.set(region, nextTime(region));
    else if (due.get(region) <= Date.now() && !region.closest("dialog:not([open])")) poll(region);
  }
}, 200);

// What a region showed has been deleted, or may no longer be seen: asking again would not help.
document.addEventListener("htmx:responseError", ({ detail }) => {
  if (detail.xhr.status < 500) detail.elt.removeAttribute("data-live");
});
