// In the grading page: the way to the model's page, and how far a first model is.

import { element } from "./card.js";

let hasChampion = false;

export async function fetched(what, options = {}) {
  const response = await fetch(`api/${what}`, options).catch(() => {
    throw new Error("The server does not answer, so this may be out of date. Is mol review running?");
  });
  const reply = await response.json().catch(() => ({ message: "The server failed; see its log." }));
  if (!response.ok) throw new Error(reply.message);
  return reply;
}

export async function showModelLink() {
  const readiness = await fetched("readiness").catch(() => null);
  if (!readiness) return;
  if (readiness.ready && !hasChampion) hasChampion = Boolean((await fetched("champion").catch(() => ({}))).version);
  const invites = readiness.ready && !hasChampion && !readiness.training;
  const link = document.getElementById("model-link");
  const countdown = readiness.answers_missing ? `Model in ${readiness.answers_missing}` : "Model";
  link.textContent = readiness.training ? "Training…" : invites ? "Train" : countdown;
  link.title = readiness.words.replaceAll("`", "");
  link.classList.toggle("invites", invites);
  const line = document.getElementById("first-model");
  const words = readiness.ready && !invites ? "" : link.title;
  if (line.dataset.words === words) return; // a link that is drawn again loses the focus
  line.dataset.words = words;
  line.replaceChildren(words, ...(invites ? [" ", element("a", { href: "model.html" }, "Train a first model")] : []));
}
