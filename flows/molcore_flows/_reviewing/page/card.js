// Draws one case. Users' text only ever becomes text nodes, never markup.

import { asPiece, overlay } from "./pieces.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const caseName = (card) => card.ids.map(([, value]) => value).join(" ");

export function inWords({ verdict, grade }) {
  return { grade, "at least": `at least ${grade}`, skip: "skipped" }[verdict] ?? verdict;
}

// An answer with the case, and the finding, that it is about.
export const withItsCase = (answer) =>
  `${answer.case_name}${answer.finding ? `, ${answer.finding}` : ""} → ${inWords(answer)}`;

export const dateAndTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// `choose(key)` is called to pick a finding; it is null where findings cannot be graded alone.
export function drawCard(card, choose, enlarge) {
  const ids = card.ids.flatMap(([name, value]) => [element("small", {}, name), ` ${value} `]);
  const count = card.findings.length;
  const badges = [
    card.recorded && `On record: ${card.recorded}`,
    card.at_least && `On record: at least ${card.at_least}`,
    card.at_most && `On record: at most ${card.at_most}`,
    card.skipped && "You skipped this before",
  ].filter(Boolean);
  const fields = card.findings.flatMap((finding) => finding.fields);
  const kind = ["text", "picture"].find((display) => fields.some((field) => field.display === display));
  const said = card.said.filter((answer) => answer.note || !choose);
  return [
    element("div", { className: "title" },
      element("h1", {}, ...ids),
      element("span", { className: "quiet" }, `${count} finding${count === 1 ? "" : "s"}`),
      ...badges.map((text) => element("span", { className: "badge record" }, text))),
    said.length && element("ul", { className: "said" }, ...said.map(drawSaid)),
    card.about.length && element("section", { className: "about" }, ...drawFields(card.about, "", enlarge)),
    element("div", { className: `findings with-${kind ?? "values"}` },
      ...card.findings.map((finding) => drawFinding(finding, choose, enlarge))),
  ].filter(Boolean);
}

function drawSaid(answer) {
  return element("li", {},
    `${answer.grader}${answer.finding ? `, of ${answer.finding}` : ""}: `,
    element("strong", {}, inWords(answer)), " ",
    element("small", {}, dateAndTime(answer.time)),
    answer.note && element("q", {}, answer.note));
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
  const button = element("button", { className: "picture", title: "Enlarge (Z)" }, image);
  button.onclick = () => enlarge(image);
  if (field.markable) button.append(overlay(image, field));
  image.onerror = () => button.replaceWith(
    element("p", { className: "fault" }, `The picture cannot be shown (${image.alt}).`));
  return button;
}
