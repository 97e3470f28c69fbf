// Shows the case's pictures as large as the screen allows, one at a time, with their frames.

import { $, element } from "./card.js";
import { overlay } from "./pieces.js";

const [viewer, sheet, stage, caption, turn, magnify, close] =
  ["viewer", "sheet", "stage", "caption", "turn", "magnify", "close-viewer"].map($);

const pictures = () => [...document.querySelectorAll(".picture img")];
const magnified = () => magnify.ariaPressed === "true";
let shown;

export function enlarge(image = pictures()[0]) {
  if (!image) return;
  shown = image;
  const large = element("img", { id: "large", src: image.src, alt: image.alt });
  sheet.replaceChildren(large, image.field.markable ? overlay(large, image.field) : "");
  caption.textContent = image.alt;
  turn.hidden = pictures().length < 2;
  if (!viewer.open) {
    viewer.showModal();
    setMagnified(false);
  }
}

function step(by) {
  const all = pictures();
  enlarge(all.at((all.indexOf(shown) + by) % all.length));
}

function setMagnified(on) {
  magnify.ariaPressed = String(on);
  stage.classList.toggle("magnified", on);
  stage.scrollTo((stage.scrollWidth - stage.clientWidth) / 2, (stage.scrollHeight - stage.clientHeight) / 2);
  [...stage.querySelectorAll("rect")].at(-1)?.scrollIntoView({ block: "center", inline: "center" });
}

turn.onclick = () => step(1);
magnify.onclick = sheet.onclick = () => setMagnified(!magnified());
close.onclick = () => viewer.close();
viewer.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // While magnified, the arrows pan.
  const by = magnified() ? 0 : { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (by) step(by);
  else if (["+", "=", "-"].includes(event.key)) setMagnified(event.key !== "-");
  else if (event.key.toLowerCase() === "z") close.click();
  else return;
  event.preventDefault();
};
