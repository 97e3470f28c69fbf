// The view for a team's lead. It only reads.

import { dateAndTime, element } from "./card.js";

const REFRESH_MS = 15000;
const TABS = { new: "Grade", audit: "Audit", disputes: "Disagreements" };

const kappa = (value) => value?.toFixed(2) ?? "–";

// Each section's title, its words when empty, and how each of its columns is filled.
const SECTIONS = {
  graders: ["Cases by grader", "Nobody has answered yet.", {
    "Grader": (row) => row.grader,
    "Graded": (row) => row.graded,
    "Findings": (row) => row.findings,
    "Pieces": (row) => row.pieces,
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
    "Graders": (row) => row.graders?.join(" and ") ?? "All pairs",
    "Same grade": (row) => (row.cases ? `${row.same} of ${row.cases}` : ""),
    "Weighted kappa (1 is perfect, 0 is chance)": (row) => (row.cases ? kappa(row.kappa) : ""),
    "Not comparable": (row) => row.undecided || "",
    "Same grade of a piece": (row) => (row.pieces ? `${row.pieces_same} of ${row.pieces}` : ""),
    "Kappa of pieces": (row) => (row.pieces ? kappa(row.pieces_kappa) : ""),
  }],
  disagreements: ["Disagreements", "There is no disagreement.", {
    "Case": (row) => row.case,
    "Status": (row) => row.status,
    "On record": (row) => row.record.join("\n"),
    "Answers": (row) => row.answers.join("\n"),
  }],
  marks: ["Marks", "Nobody has marked a piece.", {
    "Case": (row) => row.case,
    "Grader": (row) => row.grader,
    "Grade": (row) => row.grade,
    "Marked": (row) => (row.patch ? drawPatch(row) : row.piece),
    "Status": (row) => row.status,
  }],
  holds: ["Cases on a screen now", "Nobody holds a case.", {
    "Grader": (row) => row.grader,
    "Case": (row) => row.case,
    "Tab": (row) => TABS[row.queue],
    "Held for another": (row) => `${row.minutes_left} min`,
  }],
};

// The picture, with a frame that lies over it in shares of its size.
function drawPatch({ piece, patch }) {
  const [left, top, right, bottom] = patch.box;
  const frame = element("span", { className: "frame" });
  const image = element("img", { loading: "lazy", alt: piece, title: piece, src: patch.picture });
  image.onload = () => Object.assign(frame.style, {
    left: `${(100 * left) / image.naturalWidth}%`,
    top: `${(100 * top) / image.naturalHeight}%`,
    width: `${(100 * (right - left)) / image.naturalWidth}%`,
    height: `${(100 * (bottom - top)) / image.naturalHeight}%`,
  });
  return element("span", { className: "framed" }, image, frame);
}

// A column that is empty in every row is left out.
function drawTable(allColumns, rows) {
  const columns = Object.fromEntries(
    Object.entries(allColumns).filter(([, value]) => rows.some((row) => (value(row) ?? "") !== "")));
  const cell = (row, [name, value]) => {
    const content = value(row);
    const made = element("td", {}, element("span", {}, content instanceof Node ? content : String(content)));
    made.dataset.name = name;
    return made;
  };
  return element("table", {},
    element("thead", {}, element("tr", {}, ...Object.keys(columns).map((name) => element("th", {}, name)))),
    element("tbody", {}, ...rows.map((row) =>
      element("tr", {}, ...Object.entries(columns).map((column) => cell(row, column))))));
}

// A section is drawn again only when it changes, so that its pictures are not loaded again.
const drawn = {};

function drawSection(id, rows) {
  const [title, ifEmpty, columns] = SECTIONS[id];
  const facts = JSON.stringify(rows);
  if (drawn[id] === facts) return;
  drawn[id] = facts;
  const section = document.getElementById(id) ?? document.getElementById("sections").appendChild(element("section", { id }));
  section.replaceChildren(
    element("h2", {}, title),
    rows.length ? drawTable(columns, rows) : element("p", { className: "quiet" }, ifEmpty));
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
  const setAside = document.getElementById("set-aside");
  setAside.hidden = !found.set_aside;
  setAside.querySelector("b").textContent = found.set_aside;
  if (found.pairs.length > 1) found.pairs.push(found.agreement);
  for (const id of Object.keys(SECTIONS)) drawSection(id, found[id]);
}

refresh();
