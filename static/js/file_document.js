// A file that was just uploaded shows in the preview, and fills in what is still empty.
const form = document.getElementById("document");

document.addEventListener("uploaded", ({ detail: { path } }) => {
  const { files, name } = form.elements;
  files.value ||= path;
  name.value ||= path.split("/").at(-1).split(".")[0];
  form.dispatchEvent(new Event("input"));
});
