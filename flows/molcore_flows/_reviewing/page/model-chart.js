// Draws the learning curve at the width that it has, so that its letters keep their size.

const MARGIN = { left: 42, right: 14, top: 22, bottom: 40 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Round numbers from 0 to at least `most`, in about so many steps.
function ticks(most, count, least = 0) {
  const unit = 10 ** Math.floor(Math.log10(most / count));
  const step = Math.max(least, [1, 2, 5, 10].map((n) => n * unit).find((n) => n * count >= most));
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, n) => Number((n * step).toPrecision(6)));
}

export function drawChart({ points, base_rates: base }, width, description) {
  const height = Math.min(300, Math.max(220, width * 0.6));
  const most = Math.max(points.at(-1).answers, 1);
  // A wide interval must not flatten the curve, so it may run off the top.
  const largest = Math.max(base, ...points.map((point) => point.error), 0.001);
  const levels = ticks(Math.min(Math.max(largest, ...points.map((point) => point.high)), 2 * largest), 5);
  const top = levels.at(-1);
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const x = (answers) => left + ((right - left) * answers) / most;
  const y = (error) => bottom - ((bottom - MARGIN.top) * Math.min(error, top)) / top;
  const along = (field) => points.map((point) => `${x(point.answers)},${y(point[field])}`);
  const across = (error, name) => shape("line", { class: name, x1: left, x2: right, y1: y(error), y2: y(error) });
  const label = (text, atX, atY, anchor, more = {}) => shape("text", { x: atX, y: atY, "text-anchor": anchor, ...more }, text);

  return shape("svg", { width, height, role: "img", "aria-label": description },
    ...levels.flatMap((level) => [across(level, "grid"), label(String(level), left - 6, y(level) + 4, "end")]),
    ...ticks(most, width < 400 ? 5 : 8, 1).filter((answers) => answers <= most)
      .map((answers) => label(answers.toLocaleString(), x(answers), bottom + 17, "middle")),
    label("Error (RPS), lower is better", 0, 12, "start"),
    label("Training answers", (left + right) / 2, height - 4, "middle"),
    shape("polygon", { class: "band", points: [...along("low"), ...along("high").reverse()].join(" ") }),
    ...points.map(({ answers, low, high }) =>
      shape("line", { class: "whisker", x1: x(answers), x2: x(answers), y1: y(low), y2: y(high) })),
    across(base, "base"),
    shape("polyline", { class: "line", points: along("error").join(" ") }),
    ...points.map((point) => shape("circle", { cx: x(point.answers), cy: y(point.error), r: 4 })),
    label("Base rates", right - 6, y(base) + (points.at(-1).error > base ? 15 : -6), "end", { class: "base" }));
}
