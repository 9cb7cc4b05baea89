// A file that was just uploaded shows in the preview, and fills in what is still empty.
const form = document.getElementById("document");

document.addEventListener("uploaded", ({ detail: { path } }) => {
  const { files, name } = form.elements;
  files.value ||= path;
  name.value ||= path.split("/").at(-1).split(".")[0];
  form.dispatchEvent(new Event("input"));
});

// A preview that was asked for before the last edit would put a column's type back, so it gives way to the next.
const preview = document.getElementById("preview");
let edited = false;
let scrolled = 0;

form.addEventListener("input", () => (edited = true));
preview.addEventListener("htmx:beforeRequest", () => (edited = false));
preview.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (edited) detail.shouldSwap = false;
  scrolled = preview.querySelector(".scroll")?.scrollLeft ?? 0;
});
preview.addEventListener("htmx:afterSwap", () => preview.querySelector(".scroll")?.scrollTo({ left: scrolled }));
