import { all, on } from "./dom.js";

const SHOWN_MS = 6000;
const TONES = { success: "success", warning: "warning", error: "danger" };
const FAILURES = {
  403: "Your role does not allow that, or the page has expired.",
  404: "That no longer exists. Reload the page.",
};
const tray = document.getElementById("toasts");

export function toast(text, level = "info") {
  const element = document.getElementById("toast").content.firstElementChild.cloneNode(true);
  element.classList.add(TONES[level] ?? "info");
  element.querySelector("p").textContent = text;
  const symbol = element.querySelector("use");
  symbol.setAttribute("href", symbol.getAttribute("href").replace(/#.*/, `#${level in TONES ? level : "info"}`));
  // Showing the tray anew lifts it above a dialog that opened since.
  tray.hidePopover();
  tray.showPopover();
  tray.append(element);
  setTimeout(() => element.remove(), level === "error" ? 3 * SHOWN_MS : SHOWN_MS);
}

on("click", ".toast button", (button) => button.closest(".toast").remove());

for (const message of all("#toasts template")) toast(message.content.textContent, message.dataset.level);
document.addEventListener("toast", ({ detail }) => detail.messages.forEach(({ text, level }) => toast(text, level)));

function reportFailure({ detail }) {
  if (detail.requestConfig.headers["X-Poll"]) return;
  const { status } = detail.xhr;
  const general = status ? "Something went wrong. The server’s log has the details." : "The server does not answer.";
  toast(FAILURES[status] ?? general, "error");
}

document.addEventListener("htmx:responseError", reportFailure);
document.addEventListener("htmx:sendError", reportFailure);
