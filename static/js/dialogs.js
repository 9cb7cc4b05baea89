// Whatever HTMX puts into #dialog opens as a modal, and hx-confirm asks in a real dialog.
import { on } from "./dom.js";

const dialog = document.getElementById("dialog");
const question = document.getElementById("confirm");
const FIRST_FOCUS = [
  "[aria-invalid=true]",
  "[autofocus]",
  ".dialog-body :is(input:not([type=hidden], [type=radio], [readonly]), :checked:not(option), select, textarea):enabled",
  "footer button",
];

function open() {
  if (!dialog.open) dialog.showModal();
  const candidates = FIRST_FOCUS.flatMap((selector) => [...dialog.querySelectorAll(selector)]);
  candidates.find((element) => element.checkVisibility())?.focus();
}

document.addEventListener("htmx:afterSettle", (event) => {
  if (event.detail.target === dialog && dialog.firstElementChild && !dialog.querySelector(":focus")) open();
});

on("click", "[data-close]", (button) => button.closest("dialog").close());
document.addEventListener("closeDialog", () => dialog.close());

if (dialog?.firstElementChild) {
  open();
  dialog.addEventListener("close", () => location.assign("/"), { once: true });
}
dialog?.addEventListener("close", () => dialog.open || dialog.replaceChildren());

document.addEventListener("htmx:confirm", (event) => {
  const { question: text, elt: source, issueRequest } = event.detail;
  if (!text) return;
  event.preventDefault();
  const verb = source.dataset.confirmLabel ?? (source.matches("button") ? source.ariaLabel ?? source.textContent : "OK");
  const yes = question.querySelector("[value=yes]");
  yes.textContent = verb.trim();
  yes.classList.toggle("danger", source.classList.contains("danger"));
  question.querySelector("h2").textContent = source.dataset.confirmTitle ?? "Are you sure?";
  question.querySelector("p").textContent = text;
  question.returnValue = "";
  question.addEventListener("close", () => question.returnValue && issueRequest(true), { once: true });
  question.showModal();
});
