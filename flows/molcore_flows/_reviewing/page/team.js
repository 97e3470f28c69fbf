// The view for a team's lead. It only reads.

import { dateAndTime, element } from "./card.js";

const REFRESH_MS = 15000;
const TABS = { new: "Grade", audit: "Audit", disputes: "Disagreements" };

// Each section's title, its words when empty, and how each of its columns is filled.
const SECTIONS = {
  graders: ["Cases by grader", "Nobody has answered yet.", {
    "Grader": (row) => row.grader,
    "Graded": (row) => row.graded,
    "Audited": (row) => row.audited,
    "Settled": (row) => row.settled,
    "Cannot tell": (row) => row.cannot_tell,
    "Skipped": (row) => row.skipped,
    "Undone": (row) => row.undone,
    "Saw the guess": (row) => row.saw_guess,
    "Usual time a case": (row) => (row.seconds_per_case === null ? "–" : `${row.seconds_per_case} s`),
    "Last answer": (row) => dateAndTime(row.last_answer),
  }],
  pairs: ["Agreement", "No case has been graded twice. Start mol review with --overlap to measure this.", {
    "Graders": (row) => row.graders.join(" and "),
    "Same grade": (row) => `${row.same} of ${row.cases}`,
    "Weighted kappa (1 is perfect, 0 is chance)": (row) => row.kappa?.toFixed(2) ?? "–",
  }],
  disagreements: ["Disagreements", "There is no disagreement.", {
    "Case": (row) => row.case,
    "Status": (row) => row.status,
    "Answers": (row) => row.answers.join("\n"),
  }],
  holds: ["Cases on a screen now", "Nobody holds a case.", {
    "Grader": (row) => row.grader,
    "Case": (row) => row.case,
    "Tab": (row) => TABS[row.queue],
    "Held for another": (row) => `${row.minutes_left} min`,
  }],
};

function drawTable(columns, rows) {
  const cell = (row, [name, value]) => {
    const made = element("td", {}, element("span", {}, String(value(row))));
    made.dataset.name = name;
    return made;
  };
  return element("table", {},
    element("thead", {}, element("tr", {}, ...Object.keys(columns).map((name) => element("th", {}, name)))),
    element("tbody", {}, ...rows.map((row) =>
      element("tr", {}, ...Object.entries(columns).map((column) => cell(row, column))))));
}

async function refresh() {
  const message = document.getElementById("message");
  message.dataset.usual ??= message.textContent;
  const found = await fetch("api/overview").then((reply) => reply.ok && reply.json()).catch(() => null);
  message.textContent = found ? message.dataset.usual : "The server does not answer, so this may be out of date.";
  message.className = found ? "" : "fault";
  setTimeout(refresh, REFRESH_MS);
  if (!found) return;
  document.title = document.getElementById("name").textContent = `${found.name}: the team`;
  document.getElementById("sections").replaceChildren(
    ...Object.entries(SECTIONS).map(([id, [title, ifEmpty, columns]]) => element("section", { id },
      element("h2", {}, title),
      found[id].length ? drawTable(columns, found[id]) : element("p", { className: "quiet" }, ifEmpty))));
}

refresh();
