// The counts in the header and the tabs, and the line of status.

import { $, counted, element } from "./card.js";
import { showModelLink } from "./model-link.js";
import { ask, session } from "./session.js";

const POLL_MS = 1500;
const IDLE_POLL_MS = 15000;
const NOTHING = { new: "0 graded", audit: "0 audited", disputes: "0 settled" };

let poll;
let latest = 0;

// Shows the progress now, and again every so often. `then(progress)` is called each time.
export async function showProgress(then) {
  const mine = ++latest;
  clearTimeout(poll);
  const progress = await ask("progress").catch(() => null);
  if (mine !== latest) return; // a later answer has overtaken it
  const here = progress?.queues[session.queue];
  poll = setTimeout(() => showProgress(then), !here || here.busy ? POLL_MS : IDLE_POLL_MS);
  if (!progress) return;
  for (const [name, { left }] of Object.entries(progress.queues)) {
    document.querySelector(`[data-queue=${name}] small`).textContent = left?.toLocaleString() ?? "";
  }
  const others = work(progress.others);
  const counts = (work(progress.yours) || NOTHING[session.queue]).split(/(?<=, )/); // a phone has a line for each
  $("yours").replaceChildren(...counts.map((count) => element("span", {}, count)));
  $("others").textContent = others && `; others ${others}`;
  $("tally").textContent = tally(progress.yours);
  [$("batch").value, $("batch").max] = here.batch ?? [here.done, here.done + (here.left ?? 0) || 1];
  const agreement = inWords(progress.agreement ?? {});
  $("agreement").textContent = agreement;
  $("status").textContent = `${here.status} ${session.queue === "disputes" ? agreement : ""}`;
  showModelLink();
  then(progress);
}

// What was graded in a queue, with the same figures as in the team's view.
function work({ graded, findings, pieces, audited, settled }, queue = session.queue) {
  if (queue === "audit") return audited ? `${audited.toLocaleString()} audited` : "";
  if (queue === "disputes") return settled ? `${settled.toLocaleString()} settled` : "";
  return [[pieces, "piece"], [findings, "finding"], [graded, "case"]]
    .filter(([count]) => count).map(([count, noun]) => counted(count, noun)).join(", ");
}

function tally(yours) {
  const parts = [
    work(yours, "new") && `${work(yours, "new")} graded`,
    work(yours, "audit"),
    work(yours, "disputes"),
    yours.cannot_tell && `${yours.cannot_tell.toLocaleString()} cannot tell`,
    yours.skipped && `${yours.skipped.toLocaleString()} skipped`,
  ].filter(Boolean);
  return parts.length ? `In all: ${parts.join("; ")}.` : "";
}

function inWords({ cases, same, kappa, pieces, pieces_same, pieces_kappa }) {
  const parts = [[same, cases, "case", kappa], [pieces_same, pieces, "piece", pieces_kappa]]
    .filter(([, count]) => count)
    .map(([alike, count, noun, weighted]) =>
      `${alike} of ${counted(count, noun)}${weighted === null ? "" : ` (weighted kappa ${weighted.toFixed(2)})`}`);
  return parts.length ? `Two graders gave the same grade to ${parts.join(", and to ")}.` : "";
}
