// What stands in the place of a case: a welcome, or the reason why there is none.

import { $, element } from "./card.js";
import { session } from "./session.js";

const EMPTY = {
  new: "Nothing ungraded is left for you.",
  audit: "No doubted grade is left for you.",
  disputes: "No disagreement is waiting for you.",
};

let auditing = false;

// Signing in takes no case, as the name may be mistyped or its owner may only want to look.
export const isWelcome = () => session.queue === "new" && !sessionStorage.started;

export function drawIdle({ grader, graders }, start, signIn) {
  if (!isWelcome()) {
    return [
      element("h1", { id: "empty" }),
      element("button", { id: "resume", className: "primary", hidden: true, onclick: start }, "Show it"),
    ];
  }
  const isKnown = graders.includes(grader);
  return [
    element("h1", { className: "welcome" }, `Welcome${isKnown ? " back" : ""}, ${grader}.`),
    !isKnown && graders.length && element("p", {},
      `Nobody has graded under this name yet. The graders so far are ${graders.join(", ")}.`),
    element("p", { className: "choices" },
      element("button", { id: "resume", className: "primary", onclick: start },
        "Start grading ", element("kbd", {}, "Enter")),
      element("button", { onclick: signIn }, "Use another name")),
    element("p", {}, element("a", { href: "team.html" }, "See how the team is doing")),
  ].filter(Boolean);
}

// A page that nobody looks at must take no case, so one that turns up later is only announced.
export function explainIdle({ queues, waiting }) {
  if (!$("empty")) return;
  const { left, busy } = queues[session.queue];
  const awaited = auditing;
  auditing = left === null && busy;
  $("empty").textContent = waiting ? "A case is waiting." : whyNone(left);
  $("resume").hidden = !waiting;
  if (waiting && awaited) $("resume").click();
}

function whyNone(left) {
  if (left === null) return auditing ? "Working…" : "The audit cannot run yet.";
  return left ? "What is left is on other graders' screens." : EMPTY[session.queue];
}
