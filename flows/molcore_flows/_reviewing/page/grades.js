// The buttons of the grades, and their keys.

import { $, element } from "./card.js";

let typed = "";

// A grade that starts with a digit has that key, as "1" for grade 0 would invite mistakes.
// Where no one key per grade is safe, typing only moves to a grade, and Enter gives it.
export function keysOf(grades) {
  const digits = grades.map((grade) => grade.match(/^-?[\d.]*\d/)?.[0]);
  const keys = digits.some(Boolean) ? digits : grades.map((_, rank) => String(rank + 1));
  const safe = keys.every((key) => key?.length === 1) && new Set(keys).size === keys.length;
  return safe ? keys : [];
}

export function drawGrades(scale, give) {
  const keys = keysOf(scale);
  $("grades").replaceChildren(...scale.map((grade, rank) => {
    const hint = keys[rank] && keys[rank] !== grade && element("kbd", {}, keys[rank]);
    const button = element("button", { value: grade, onclick: () => give(grade) }, hint, hint && " ", grade);
    if (keys[rank]) button.dataset.key = keys[rank];
    return button;
  }));
}

export function forgetTyped() {
  typed = "";
}

export function moveAmongGrades(key) {
  const buttons = [...$("grades").children];
  const at = buttons.indexOf(document.activeElement);
  if (key === "ArrowRight") return buttons[(at + 1) % buttons.length].focus();
  if (key === "ArrowLeft") return buttons.at(Math.max(at, 0) - 1).focus();
  const starting = (text) => buttons.find((button) => button.value === text) ??
    buttons.find((button) => button.value.startsWith(text));
  typed = starting(typed + key) ? typed + key : key;
  starting(typed)?.focus();
}
