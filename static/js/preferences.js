// The theme and the time zone live in cookies, so that the server draws each page right the first time.
import { all, on } from "./dom.js";

const root = document.documentElement;

function remember(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

function markTheme() {
  for (const button of all("[data-set-theme]")) button.ariaPressed = button.dataset.setTheme === root.dataset.theme;
}

on("click", "[data-set-theme]", (button) => {
  root.dataset.theme = button.dataset.setTheme;
  remember("loaderui_theme", root.dataset.theme);
  markTheme();
});

markTheme();
remember("loaderui_zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
