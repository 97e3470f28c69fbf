// Draws one case. Users' text only ever becomes text nodes, never markup.

import { asPiece, closeUp, highlight, overlay, reveal } from "./pieces.js";

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const caseName = (card) => card.ids.map(([, value]) => value).join(" ");

export function inWords({ verdict, grade }) {
  return { grade, "at least": `at least ${grade}`, skip: "skipped" }[verdict] ?? verdict;
}

// An answer with the case, and the finding or piece, that it is about.
export const withItsCase = (answer) =>
  `${answer.case_name}${answer.part ? `, ${answer.part}` : ""} → ${inWords(answer)}${answer.mark ? ", with a mark" : ""}`;

export const dateAndTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

const askedFinding = (card) => card.findings.find(({ key }) => key === card.question.key);
const allFields = (card) => [...card.about, ...card.findings.flatMap(({ fields }) => fields)];

// The cell in which a piece lies.
export const fieldOf = (card, { finding, column }) =>
  allFields(card).find(({ name, markable }) => name === column && markable?.includes(finding));

// Whether the case has more than a question about a finding or a piece shows at first.
export function hasMore(card) {
  if (!card.question.piece) return Boolean(card.part) && card.findings.length > 1;
  return Boolean(card.excerpt) || allFields(card).length > 1;
}

// Of a case, only the finding or the piece that is asked about is drawn, unless `all` is.
// `amongParts` says that most questions are about those, so that a whole case must stand out.
// `choose(key)` is called to pick a finding; it is null where findings cannot be graded alone.
export function drawCard(card, { all, amongParts, choose, enlarge }) {
  const ids = card.ids.flatMap(([name, value]) => [element("small", {}, name), ` ${value} `]);
  const badges = [
    amongParts && !card.part && "Grade all of this one",
    card.recorded && `On record: ${card.recorded}`,
    card.at_least && `On record: at least ${card.at_least}`,
    card.at_most && `On record: at most ${card.at_most}`,
    card.skipped && "You skipped this before",
  ].filter(Boolean);
  const said = card.said.filter((answer) => answer.note || answer.mark || answer.piece || !choose);
  const asPieceAlone = card.question.piece && !all;
  return [
    element("div", { className: "title" },
      element("h1", {}, ...ids),
      !card.part && element("span", { className: "quiet" }, counted(card.findings.length, "finding")),
      ...badges.map((text) => element("span", { className: "badge record" }, text))),
    said.length && element("ul", { className: "said" }, ...said.map((answer) => drawSaid(answer, card))),
    ...(asPieceAlone ? [drawPiece(card, enlarge)] : drawFindings(card, all, choose, enlarge)),
  ].filter(Boolean);
}

function drawSaid(answer, card) {
  const isAsked = Boolean(card.part) && !answer.mark;
  const piece = !isAsked && (answer.mark ?? answer.piece);
  const point = () => {
    highlight("pointed", [piece]);
    reveal("pointed");
  };
  return element("li", {},
    `${answer.grader}${answer.part && !isAsked ? `, of ${answer.part}` : ""}: `,
    element("strong", {}, inWords(answer)), " ",
    element("small", {}, dateAndTime(answer.time)),
    piece && element("button", { className: "pointer", dir: "auto", onclick: point },
      answer.mark && "Marked: ", answer.quote ? `“${answer.quote}”` : `the framed place in ${piece.column}`),
    answer.note && element("q", {}, answer.note));
}

// A sentence between its neighbours, or a patch in its picture.
function drawPiece(card, enlarge) {
  const { finding, column, place } = card.question.piece;
  const { name, fields } = askedFinding(card);
  const field = fields.find((each) => each.name === column);
  const section = element("section", { className: "finding" }, element("h3", {}, `${name}: ${column}`));
  section.dataset.key = finding;
  if (card.excerpt) {
    const [before, piece, after] = card.excerpt;
    const asked = asPiece(element("span", { className: "asked" }, piece), field, place);
    if (!("start" in place)) asked.classList.remove("piece"); // a plugin's places cannot be compared
    section.append(element("p", { className: "prose excerpt", dir: "auto" }, before, asked, after));
  } else {
    const picture = drawPicture(field, `${name} ${column}`, enlarge);
    section.append(element("div", { className: "patch" }, picture, closeUp(picture.firstChild, place)));
  }
  return section;
}

function drawFindings(card, all, choose, enlarge) {
  const asked = askedFinding(card);
  const findings = asked && !all ? [asked] : card.findings;
  const fields = findings.flatMap((finding) => finding.fields);
  const kind = ["text", "picture"].find((display) => fields.some((field) => field.display === display));
  const sections = findings.map((finding) => drawFinding(finding, choose, enlarge));
  if (asked && !card.question.piece) sections[findings.indexOf(asked)].classList.add("asked");
  return [
    card.about.length && element("section", { className: "about" }, ...drawFields(card.about, "", enlarge)),
    element("div", { className: `findings with-${kind ?? "values"}` }, ...sections),
  ];
}

function drawFinding(finding, choose, enlarge) {
  const section = element("section", { className: "finding" },
    element("div", { className: "head" },
      element("h2", { title: finding.place }, finding.name),
      finding.recorded && element("span", { className: "badge record" }, `On record: ${finding.recorded}`),
      finding.answer && element("span", { className: "badge" }, `You: ${finding.answer}`),
      choose && element("button", {
        className: "choose",
        ariaLabel: `Grade ${finding.name} alone`,
        onclick: () => choose(finding.key),
      }, "Grade alone")),
    ...drawFields(finding.fields, finding.name, enlarge));
  section.dataset.key = finding.key;
  return section;
}

// Short values come first, as a list; then whole texts; then pictures.
function drawFields(fields, owner, enlarge) {
  const texts = fields.filter((field) => field.display === "text" && field.text);
  const pictures = fields.filter((field) => field.picture);
  const short = fields.filter((field) => !texts.includes(field) && !pictures.includes(field));
  return [
    short.length && element("dl", {}, ...short.flatMap((field) => [
      element("dt", {}, field.name),
      element("dd", { dir: "auto" }, ...drawValue(field)),
    ])),
    ...texts.flatMap((field) => [
      element("h3", {}, field.name),
      element("p", { className: "prose", dir: "auto" }, ...drawText(field)),
    ]),
    ...pictures.map((field) => drawPicture(field, `${owner} ${field.name}`.trim(), enlarge)),
  ];
}

function drawText(field) {
  return (field.stretches ?? [field]).map(({ text, place }) =>
    place ? asPiece(element("span", {}, text), field, place) : text);
}

function drawValue(field) {
  if (field.parts) return field.parts.map((tag) => element("span", { className: "tag" }, tag));
  return [field.text ?? element("i", { className: "quiet" }, "empty")];
}

function drawPicture(field, name, enlarge) {
  const image = element("img", { src: field.picture, alt: `${name}: ${field.text}` });
  const button = element("button", { className: "picture", title: "Enlarge" }, image);
  button.onclick = () => enlarge(image);
  image.field = field;
  if (field.markable) button.append(overlay(image, field));
  image.onerror = () => button.replaceWith(
    element("p", { className: "fault" }, `The picture cannot be shown (${image.alt}).`));
  return button;
}
