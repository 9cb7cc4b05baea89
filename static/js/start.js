// The Start dialog's choices add up, so "all" would swallow a narrower choice. Ticking either clears the other.
import { on } from "./dom.js";

const CLEARS = { without_keys: ["unprocessed", "specific"], unprocessed: ["without_keys"], specific: ["without_keys"] };

on("input", "#start-choices [type=checkbox]:checked", (box) => {
  for (const name of CLEARS[box.name] ?? []) {
    if (box.form.elements[name]) box.form.elements[name].checked = false;
  }
});
