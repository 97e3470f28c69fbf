// The model's page: how far a first model is, training, the champion and the learning curve.
// It takes no case from the graders.

import { element } from "./card.js";
import { drawChart } from "./model-chart.js";
import { fetched } from "./model-link.js";

const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 15000;

const $ = (id) => document.getElementById(id);
const written = {};
let state = null;
let champion = null; // its version
let poll;

// The server's sentences put commands and keys between backticks.
const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));
const items = (texts) => texts.map((text) => element("li", {}, ...withCode(text)));

// A screen reader repeats a status whenever it is written, so only a change is.
function write(id, ...children) {
  const fresh = element("div", {}, ...children);
  if (written[id] === fresh.innerHTML) return;
  written[id] = fresh.innerHTML;
  $(id).replaceChildren(...fresh.childNodes);
}

function showFault(error) {
  $("fault").hidden = !error;
  write("fault", error?.message);
}

async function refresh(request = () => fetched("model")) {
  clearTimeout(poll);
  try {
    state = await request();
    document.title = $("name").textContent = `${state.name}: the model`;
    showTraining();
    showCurve();
    if (!state.training.running || !champion) await showChampion();
    showFault(null);
  } catch (error) {
    showFault(error);
    if (state) showTraining();
  }
  clearTimeout(poll);
  const isBusy = state?.training.running || state?.fitting;
  // A hidden page asks for nothing, so that no curve is fitted for nobody.
  poll = setTimeout(() => document.hidden || refresh(), isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
}

function showTraining() {
  const { readiness, training } = state;
  write("readiness", ...withCode(readiness.words));
  const wanted = readiness.scored < readiness.wanted ? ` of ${readiness.wanted}` : "";
  write("counts", `Grades to learn from: ${readiness.taught.toLocaleString()}. ` +
    `Random cases that are held out to score it: ${readiness.scored.toLocaleString()}${wanted}.`);
  write("cautions", ...items(readiness.cautions));
  $("train").disabled = training.running || !readiness.can_train;
  $("train").className = readiness.ready ? "primary" : "";
  $("train").textContent = champion ? "Train again" : "Train a model";
  write("advice", advice());
  const { outcome, offer } = training;
  $("offer").hidden = !offer || offer.champion !== champion;
  write("offer-words", `Version ${offer?.version} did better than the champion on the holdout, which is too small to rule out luck.`);
  $("promote").textContent = `Make version ${offer?.version} the champion`;
  if (training.running) {
    write("run", element("p", { className: "lead" }, `Training: ${training.step}…`));
    $("train").textContent = `Training, ${training.seconds} s`;
  } else {
    const reason = element("p", {}, ...withCode(outcome?.reason ?? ""));
    write("run", ...(outcome ? [
      element("p", { className: outcome.decision === "failed" ? "fault" : "lead" }, outcome.words),
      outcome.has_figures ? element("details", {}, element("summary", {}, "The gate's figures"), reason) : reason,
    ] : []));
  }
}

function advice() {
  const { readiness, training } = state;
  if (training.running) return "You can go on grading meanwhile.";
  if (champion) return "A new model replaces the champion only if the holdout shows that it is no worse.";
  if (!readiness.can_train || readiness.ready) return "";
  return "It is better to wait: the first model stays champion until the holdout can show that another is no worse.";
}

async function showChampion() {
  const { version } = await fetched("champion");
  if (version === champion) return;
  $("champion").hidden = !version;
  if (version) {
    write("champion-title", `The champion: version ${version}`);
    write("headline", "Reading its scores…");
    write("scores");
    write("command", state.next_command);
    $("report").href = `reports/${version}`;
    const { headline, scores, warnings } = await fetched(`scores/${version}`);
    write("headline", headline);
    write("scores", ...items(scores));
    $("warnings").hidden = !warnings.length;
    $("warnings").firstChild.textContent = `Warnings of its training (${warnings.length})`;
    $("warnings").lastChild.replaceChildren(...items(warnings));
  }
  champion = version;
  showTraining();
}

function showCurve() {
  const { curve, fitting, curve_error: error } = state;
  const early = "The curve begins once a model can be trained, and five holdout cases in two groups or more are graded.";
  write("fitting", fitting ? "Fitting models to the latest answers…" : error || (curve ? "" : early));
  write("payoff", curve?.payoff.words);
  write("against", curve?.against_base_rates.words);
  $("curve").hidden = $("figures").hidden = !curve;
  if (!curve) return;
  const figure = (value) => value.toFixed(3);
  const recorded = curve.recorded ? `, and to the ${curve.recorded.toLocaleString()} grades on record` : "";
  write("legend", `Each point is a model fitted to the first so many training answers${recorded}. All are scored on the same ` +
    `${curve.cases.toLocaleString()} holdout cases, and the band is the 95% interval. The base rates guess from how common each grade is, in training or in the holdout, whichever does better.`);
  const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  write("points",
    ...curve.points.map(({ answers, error, low, high }) => row(answers.toLocaleString(), figure(error), `${figure(low)} to ${figure(high)}`)),
    row("Base rates", figure(curve.base_rates), ""));
  const [first, last] = [curve.points[0], curve.points.at(-1)];
  const description = `Learning curve. The error is ${figure(first.error)} at ${first.answers} answers and ` +
    `${figure(last.error)} at ${last.answers}, against ${figure(curve.base_rates)} for the base rates. A table follows.`;
  write("chart", drawChart(curve, $("chart").clientWidth, description));
}

async function post(button, what, body) {
  button.disabled = true;
  await refresh(() => fetched(what, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }));
  $("promote").disabled = false;
}

$("train").onclick = () => post($("train"), "train", {});
$("promote").onclick = () => post($("promote"), "promote", { version: state.training.offer.version });
document.onvisibilitychange = () => document.hidden || refresh();
window.onresize = () => state && showCurve();
refresh();
