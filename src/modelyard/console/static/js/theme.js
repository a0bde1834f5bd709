// Light or dark: the system's, until the user chooses.

const CHOICE = "modelyard.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(CHOICE) ?? "";
}

export function switchTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(CHOICE) ?? usual) === "dark" ? "light" : "dark";
  if (next === usual) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, next);
  applyTheme();
}
