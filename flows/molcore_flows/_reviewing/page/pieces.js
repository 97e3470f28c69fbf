// The pieces of texts and pictures: showing one, and finding the one that a grader points to.
// A piece is named by { finding, column, place }.

const SVG = "http://www.w3.org/2000/svg";
const SPOT = 0.02; // a tap marks this share of a picture's longer side, in each direction

export function asPiece(node, field, place) {
  node.classList.add("piece");
  return Object.assign(node, { piece: { finding: field.markable, column: field.name, place } });
}

// It lies over the picture, and counts in the picture's own pixels.
export function overlay(image, field) {
  const svg = asPiece(document.createElementNS(SVG, "svg"), field);
  image.onload = () => svg.setAttribute("viewBox", `0 0 ${image.naturalWidth} ${image.naturalHeight}`);
  return svg;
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

// Gives one piece the class `style`, and takes it from any other.
export function highlight(style, piece) {
  document.querySelector(`rect.${style}`)?.remove();
  document.querySelector(`span.${style}`)?.classList.remove(style);
  const node = piece && [...document.querySelectorAll(".piece")].find(({ piece: own }) =>
    own.finding === piece.finding && own.column === piece.column && own.place?.start === piece.place.start);
  if (!node) return;
  if (node.piece.place) {
    node.classList.add(style);
  } else {
    const { left, top, right, bottom } = piece.place;
    const box = { class: style, x: left, y: top, width: right - left, height: bottom - top };
    const rect = node.appendChild(document.createElementNS(SVG, "rect"));
    for (const [name, value] of Object.entries(box)) rect.setAttribute(name, value);
  }
  node.scrollIntoView({ block: "nearest" });
}
