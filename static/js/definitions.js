// The connection point form, and a Data Loader's Documents tab.
import { all, on } from "./dom.js";

const byId = (id) => document.getElementById(id);
const announce = (control) => control.dispatchEvent(new Event("change", { bubbles: true }));

// The settings of S3 and SFTP show only for such an address.
function noteScheme({ elements }) {
  elements.scheme.value = elements.url.value.trim().match(/^(\w+):\/\//)?.[1] ?? "";
  announce(elements.scheme);
}
on("input", "#point-form [name=url]", (input) => noteScheme(input.form));
if (byId("point-form")) noteScheme(byId("point-form"));

on("click", "[data-host-key]", (button) => {
  button.form.elements.host_key.value = button.dataset.hostKey;
  byId("test").click();
});

const rows = () => all("#choices tbody tr");
const boxOf = (row) => row.querySelector("[data-select]");
const loadOf = (row) => row.querySelector("select")?.value ?? "";
const isFlipped = (box) => box.checked !== box.defaultChecked;
const isUnsaved = () => !!byId("choices") && (isFlipped(byId("every")) || rows().some((row) => isFlipped(boxOf(row)) || loadOf(row)));

function setLoad(row, load) {
  row.querySelector("select").value = load;
  announce(row.querySelector("select"));
}

on("click", "#choices [data-load]", (button) => setLoad(button.closest("tr"), button.dataset.load));
on("click", "[data-use-suggested]", () => {
  for (const row of rows()) {
    if (!row.dataset.suggested || !boxOf(row).checked || loadOf(row)) continue;
    row.querySelector("select").value = row.dataset.suggested;
  }
  announce(byId("choices"));
});

on("change", "#choices select", (select) => {
  const box = boxOf(select.closest("tr"));
  if (select.value && !box.checked) box.click();
});

on("change", "#choices", () => {
  for (const hint of all("#choices [data-load]")) hint.hidden = loadOf(hint.closest("tr")) !== "";
  byId("unsaved").hidden = !isUnsaved();
});

// One field holds everything, since a thousand tables would pass the server's limit on fields.
on("htmx:configRequest", "#choices", (form, { target, detail }) => {
  if (target !== form) {
    if (target.closest("tbody tr")) detail.parameters.load = loadOf(target.closest("tr"));
    return;
  }
  detail.parameters.choices = JSON.stringify({
    version: form.dataset.version,
    every: byId("every").checked,
    rows: rows().map((row) => {
      const { name, table, version } = row.dataset;
      return { name, table, version: version || null, selected: boxOf(row).checked, load: loadOf(row) };
    }),
  });
});

let isLeavingSaved = false;
on("htmx:beforeOnLoad", "#choices", (_, { detail }) => { isLeavingSaved = !!detail.xhr.getResponseHeader("HX-Redirect"); });
addEventListener("beforeunload", (event) => isLeavingSaved || !isUnsaved() || event.preventDefault());

// After one document's settings are saved, the grid is drawn again with what else was not saved yet.
document.addEventListener("documentSaved", ({ detail: saved }) => {
  byId("dialog").close();
  const stateOf = (row) => [row.dataset.name, { flipped: isFlipped(boxOf(row)), load: loadOf(row) }];
  const before = new Map(rows().map(stateOf));
  const { dataset: { version } } = byId("choices");
  const { checked: every } = byId("every");
  const { value: search } = document.querySelector("#choices [data-filter]");
  const wasSelected = saved.new || boxOf(rows().find((row) => row.dataset.name === saved.was)).checked;

  byId("selection").addEventListener("htmx:afterSettle", () => {
    for (const row of rows()) {
      const { flipped, load } = before.get(row.dataset.name) ?? {};
      if (row.dataset.name === saved.name) {
        boxOf(row).checked = wasSelected;
        row.querySelector("td.end > :last-child").focus();
        continue;
      }
      if (flipped) boxOf(row).checked = !boxOf(row).checked;
      if (load) row.querySelector("select").value = load;
    }
    // A rename is this user's own change to the task.
    if (saved.new || saved.name === saved.was) byId("choices").dataset.version = version;
    byId("every").checked = every;
    document.querySelector("#choices [data-filter]").value = search;
    announce(boxOf(rows()[0]));
  }, { once: true });
  htmx.trigger("#selection", "again");
});
