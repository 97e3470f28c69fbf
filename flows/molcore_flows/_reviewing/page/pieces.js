// The pieces of texts and pictures: showing some, and finding the one that a grader points to.
// A piece is named by { finding, column, place } and the `version` of its cell. It may have a `label`.

const SVG = "http://www.w3.org/2000/svg";
const SPOT = 0.02; // a tap marks this share of a picture's longer side, in each direction
const LABEL = 0.05; // the height of a label, as a share of the same
const AROUND = 1; // a close-up shows this many patches on each side of its own

// By their class, the pieces that stand out: the one asked about, the model's, and marks.
const highlighted = { asked: [], saved: [], guessed: [], pointed: [], marked: [] };

// A cell that several findings share is drawn once, and shows the pieces of them all.
export function asPiece(node, { markable, name, version }, place) {
  node.classList.add("piece");
  return Object.assign(node, { findings: markable, piece: { finding: markable[0], column: name, place, version } });
}

// It lies over the picture, and counts in the picture's own pixels.
export function overlay(image, field) {
  const svg = asPiece(document.createElementNS(SVG, "svg"), field);
  image.onload = () => {
    svg.setAttribute("viewBox", `0 0 ${image.naturalWidth} ${image.naturalHeight}`);
    paint(svg);
  };
  return svg;
}

// A patch is small on a phone, so it is also drawn large, with what lies around it.
export function closeUp(image, { left, top, right, bottom }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 600, height: 600 });
  const side = (1 + 2 * AROUND) * Math.max(right - left, bottom - top);
  const scale = canvas.width / side;
  image.addEventListener("load", () => {
    const pen = canvas.getContext("2d");
    pen.scale(scale, scale);
    pen.translate((side - left - right) / 2, (side - top - bottom) / 2);
    pen.drawImage(image, 0, 0);
    Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 6 / scale });
    pen.strokeRect(left, top, right - left, bottom - top);
  });
  return canvas;
}

export function markFrom(event) {
  const node = event.target.closest(".piece");
  if (!node || node.piece.place) return node?.piece;
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM().inverse());
  const { width, height } = node.viewBox.baseVal;
  if (x < 0 || y < 0 || x >= width || y >= height) return null;
  const reach = Math.max(1, SPOT * Math.max(width, height));
  const [left, top, right, bottom] = [x - reach, y - reach, x + reach, y + reach]
    .map((edge, side) => Math.round(Math.min(Math.max(edge, 0), side % 2 ? height : width)));
  return { ...node.piece, place: { left, top, right, bottom } };
}

// Gives these pieces the class `style`, and takes it from any other, in the enlarged picture too.
export function highlight(style, pieces) {
  highlighted[style] = pieces;
  document.querySelectorAll(".piece").forEach(paint);
}

export function reveal(style) {
  const node = document.querySelector(`#card .${style}`);
  if (node) node.scrollIntoView({ block: node.getBoundingClientRect().height < 200 ? "center" : "start" });
}

function paint(node) {
  const own = node.piece;
  if (!own.place) node.replaceChildren();
  for (const [style, pieces] of Object.entries(highlighted)) {
    const here = pieces.filter(({ finding, column }) => node.findings.includes(finding) && column === own.column);
    if (own.place) {
      node.classList.toggle(style, here.some(({ place }) => place.start < own.place.end && own.place.start < place.end));
    } else {
      node.append(...here.flatMap((piece) => frame(style, piece, node.viewBox.baseVal)));
    }
  }
}

function frame(style, { place: { left, top, right, bottom }, label }, picture) {
  const rect = shape("rect", { class: style, x: left, y: top, width: right - left, height: bottom - top });
  if (!label || !picture?.width) return [rect];
  const size = LABEL * Math.max(picture.width, picture.height);
  const isLeft = left < picture.width / 2; // so that it stays within the picture
  const text = shape("text", {
    x: isLeft ? left : right,
    y: top > size ? top - size / 4 : bottom + size,
    "font-size": size,
    "text-anchor": isLeft ? "start" : "end",
  });
  text.textContent = label;
  return [rect, text];
}

function shape(tag, attributes) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
