// Shows what the model makes of the question on the screen.

import { $, element } from "./card.js";
import { highlight, reveal } from "./pieces.js";

const percent = (share) => `${Math.round(100 * share)}%`;

export const isGuessShown = () => !$("guess").hidden;

export function hideGuess() {
  $("guess").hidden = true;
  $("reason").textContent = "";
  $("ask-guess").ariaPressed = "false";
  document.querySelector(".deciding")?.classList.remove("deciding");
  highlight("guessed", []);
}

// Only the guess itself stays by the grades. The reason scrolls, to leave the screen to the case.
export function showGuess(guess, card) {
  const driver = card.findings.length > 1 && card.findings.find(({ key }) => key === guess.driver);
  const { column, chance, ...place } = guess.piece ?? {};
  $("guess").replaceChildren("The model says ", element("strong", {}, guess.grade),
    guess.probability === null ? "" : ` (${percent(guess.probability)})`,
    driver && !card.part ? `, for ${driver.name}. ` : ". ",
    guess.piece ? `The framed piece has a chance of ${percent(chance)} of being a flaw.` : "");
  $("reason").textContent = guess.reason && `Picked because ${guess.reason}.`;
  $("guess").hidden = false;
  $("ask-guess").ariaPressed = "true";
  if (driver) document.querySelector(`.finding[data-key="${driver.key}"]`)?.classList.add("deciding");
  $("card").style.setProperty("--chance", chance ?? 0);
  highlight("guessed", guess.piece ? [{ finding: guess.driver, column, place }] : []);
  reveal("guessed");
}
