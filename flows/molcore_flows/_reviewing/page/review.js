// The page's state and controls. The server decides what comes next; nothing counts as saved
// until it has said so.

import { caseName, dateAndTime, drawCard, element, withItsCase } from "./card.js";
import { highlight, markFrom } from "./pieces.js";
import { enlarge } from "./viewer.js";

const SETTLE_MS = 350; // a double tap must not grade the next case or finding unseen
const POLL_MS = 1500;
const IDLE_POLL_MS = 15000;
const CLIPPED_PX = 12; // no more than a finding's padding
const EMPTY = {
  new: "No ungraded case is left for you.",
  audit: "No doubted grade is left for you.",
  disputes: "No disagreement is waiting for you.",
};

const $ = (id) => document.getElementById(id);
const session = { grader: sessionStorage.grader, queue: sessionStorage.queue ?? "new" };
let card = null; // the case on the screen
let asOf = 0; // the last answer, of anybody, that the server had when it sent that case
let latest = []; // this grader's answers, newest first
let target = null; // the finding that the next grade is for; null for the whole case
let mark = null; // the piece that the grader has pointed to; it is saved with the next grade
let scale = [];
let auditing = false;
let busy = false;
let typed = "";
let poll;

async function ask(action, more = {}) {
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...session, ...more }),
  }).catch(() => {
    throw new Error("The server does not answer. Is mol review running? Then try again.");
  });
  const reply = await response.json().catch(() => ({ message: "The server failed; see its log." }));
  if (!response.ok) throw Object.assign(new Error(reply.message), { isQuestion: response.status === 409 });
  return reply;
}

function tell(text, fault = false) {
  $("message").textContent = text;
  $("message").className = fault ? "fault" : "";
}

// Runs one exchange with the server at a time. Keys and taps in between are dropped.
async function exchange(work, failure = "") {
  if (busy) return;
  busy = true;
  $("main").ariaBusy = "true";
  const before = [card?.key, asOf, latest[0]?.id].join();
  try {
    await work();
  } catch (error) {
    tell(failure + error.message, true);
  }
  showProgress();
  const changed = [card?.key, asOf, latest[0]?.id].join() !== before;
  if (changed) await new Promise((done) => setTimeout(done, SETTLE_MS));
  busy = false;
  $("main").ariaBusy = "false";
}

const load = () => exchange(async () => show(await ask("next")));

function show(state) {
  const same = state.card?.key === card?.key && state.queue === session.queue;
  const before = asOf;
  if (String(scale) !== String(state.scale)) drawGrades(state.scale);
  sessionStorage.queue = session.queue = state.queue;
  ({ card, as_of: asOf, history: latest } = state);
  document.title = `${state.name}: review`;
  $("name").textContent = state.name;
  $("who").textContent = state.grader;
  for (const tab of document.querySelectorAll("[data-queue]")) {
    tab.ariaCurrent = String(tab.dataset.queue === session.queue);
  }
  const choose = canChoose() ? (key) => aim(key === target?.key ? null : key) : null;
  $("card").replaceChildren(...(card ? drawCard(card, choose, enlarge) : [
    element("h1", { id: "empty" }),
    element("button", { id: "resume", className: "primary", hidden: true, onclick: load }, "Show it"),
  ]));
  $("undo").title = latest.length ? `Undo ${withItsCase(latest[0])}` : "";
  if (!same) $("main").scrollTo(0, 0);
  setNote((card && sessionStorage[noteKey(card)]) ?? "");
  hideGuess();
  setMark(same && state.as_of === before ? mark : null);
  $("ask-mark").hidden = !document.querySelector(".piece");
  aim(null);
  if (card) $("main").focus();
  showWhatIsBelow();
}

// The worst finding sets the grade, so one that is out of sight must not be overlooked.
function showWhatIsBelow() {
  const edge = $("main").getBoundingClientRect().bottom + CLIPPED_PX;
  const below = [...document.querySelectorAll(".finding")]
    .filter((finding) => finding.getBoundingClientRect().bottom > edge).length;
  $("more").hidden = !below;
  $("more").textContent = `↓ More below${below > 1 ? `: ${below} findings` : ""}`;
}

const canChoose = () => session.queue === "new" && card?.findings.length > 1;

// Makes a finding, or with null the whole case, the thing that the next grade is for.
function aim(key, atLeast = false) {
  target = (canChoose() && card.findings.find((finding) => finding.key === key)) || null;
  typed = "";
  for (const section of document.querySelectorAll(".finding")) {
    const chosen = section.dataset.key === target?.key;
    section.classList.toggle("chosen", chosen);
    section.querySelector(".choose")?.setAttribute("aria-pressed", chosen);
    if (chosen) section.scrollIntoView({ block: "nearest" });
  }
  $("at-least").ariaPressed = String(atLeast);
  $("controls").classList.toggle("partial", atLeast || Boolean(target));
  $("prompt").textContent = target ? `${target.name} alone is` : `The case is${atLeast ? " at least" : ""}`;
  $("viewer-keys").textContent = keysOf(scale).length ? `${$("prompt").textContent}: press ${keysOf(scale).join(", ")}` : "";
  for (const button of $("controls").querySelectorAll("button")) {
    button.disabled = ["undo", "open-history"].includes(button.id) ? !latest.length : !card;
  }
  $("at-least").disabled ||= session.queue !== "new";
}

function stepTarget(by) {
  const keys = [null, ...card.findings.map((finding) => finding.key)];
  aim(keys.at((keys.indexOf(target?.key ?? null) + by) % keys.length));
}

// A grade that starts with a digit has that key, as "1" for grade 0 would invite mistakes.
// Where no one key per grade is safe, typing only moves to a grade, and Enter gives it.
function keysOf(grades) {
  const digits = grades.map((grade) => grade.match(/^-?[\d.]*\d/)?.[0]);
  const keys = digits.some(Boolean) ? digits : grades.map((_, rank) => String(rank + 1));
  const safe = keys.every((key) => key?.length === 1) && new Set(keys).size === keys.length;
  return safe ? keys : [];
}

function drawGrades(grades) {
  scale = grades;
  const keys = keysOf(scale);
  $("grades").replaceChildren(...scale.map((grade, rank) => {
    const hint = keys[rank] && keys[rank] !== grade && element("kbd", {}, keys[rank]);
    const button = element("button", { value: grade, onclick: () => give(grade) }, hint, hint && " ", grade);
    if (keys[rank]) button.dataset.key = keys[rank];
    return button;
  }));
}

function confirmed(question) {
  $("question").textContent = question;
  $("confirm").returnValue = "";
  $("confirm").showModal();
  return new Promise((done) => ($("confirm").onclose = () => done($("confirm").returnValue === "yes")));
}

function give(grade) {
  answer({ verdict: $("at-least").ariaPressed === "true" ? "at least" : "grade", grade, mark }, target);
}

function setMark(piece, choosing = false) {
  highlight("marked", (mark = piece));
  $("ask-mark").ariaPressed = String(choosing);
  $("card").classList.toggle("marking", choosing);
  for (const span of document.querySelectorAll("span.piece")) span.tabIndex = choosing ? 0 : -1;
}

function toggleMarking() {
  const choosing = $("ask-mark").ariaPressed !== "true";
  setMark(null, choosing);
  tell(choosing ? "Point to the sentence or the spot that sets the grade." : "");
}

function pointAt(event) {
  const piece = $("ask-mark").ariaPressed === "true" && markFrom(event);
  if (!piece) return;
  event.stopPropagation(); // a picture must not be enlarged
  setMark(piece);
  tell("Marked. It is saved with your grade. M takes the mark away.");
}

// The server says when a grader must be asked first. Returns null if they then say no.
async function send(request) {
  try {
    return await ask("answer", request);
  } catch (error) {
    if (!error.isQuestion) throw error;
    return (await confirmed(error.message)) ? ask("answer", { ...request, replace: true }) : null;
  }
}

function answer(said, finding = null) {
  return exchange(async () => {
    const asked = card;
    const about = { key: (finding ?? asked).key, recorded: asked.recorded, as_of: asOf };
    const state = await send({ ...said, ...about, note: $("note").value });
    if (!state) {
      show(await ask("next"));
      return tell("Not saved.");
    }
    sessionStorage.removeItem(noteKey(asked));
    show(state);
    const words = withItsCase({ ...said, case_name: caseName(asked), finding: finding?.name });
    tell(`${state.unused ? "Kept as a disagreement, and not used yet" : "Saved"}: ${words}`, state.unused);
    if (finding && card?.key === asked.key) {
      const later = card.findings.slice(asked.findings.indexOf(finding) + 1);
      aim(later.find((each) => !each.answer && !each.recorded)?.key);
    }
  }, "Not saved. ");
}

function undo(earlier) {
  return exchange(async () => {
    show(await ask("undo", { answer: earlier.id }));
    const isBack = card?.key === earlier.case_key;
    if (isBack) {
      setNote($("note").value || earlier.note);
      aim(earlier.key);
    }
    tell(`Undone: ${withItsCase(earlier)}${isBack ? "" : ". That case is with another grader, or has another answer."}`);
  }, "Not undone. ");
}

function showHistory() {
  $("history-list").replaceChildren(...latest.map((earlier) => element("li", {},
    element("span", {}, withItsCase(earlier), element("small", {}, dateAndTime(earlier.time))),
    element("button", { ariaLabel: `Undo ${withItsCase(earlier)}`, onclick: () => undo(earlier) }, "Undo"))));
  $("history").showModal();
}

// A note stays with its case, through a change of tab or a reload, until it is saved.
const noteKey = ({ key }) => `note ${session.grader} ${key}`;

function setNote(text, typing = false) {
  if (card && text) sessionStorage[noteKey(card)] = text;
  else if (card) sessionStorage.removeItem(noteKey(card));
  if (typing) return;
  $("note").value = text;
  $("note").hidden = !text;
}

function hideGuess() {
  $("guess").hidden = true;
  $("ask-guess").ariaPressed = "false";
  document.querySelector(".deciding")?.classList.remove("deciding");
  highlight("guessed", null);
}

function toggleGuess() {
  if (!$("guess").hidden) return hideGuess();
  exchange(async () => {
    const guess = await ask("guess", { key: card.key });
    const driver = card.findings.find((finding) => finding.key === guess.driver);
    const { column, chance, ...place } = guess.piece ?? {};
    $("guess").replaceChildren("The model says ", element("strong", {}, guess.grade),
      ` (${Math.round(100 * guess.probability)}%)${driver ? `, for ${driver.name}` : ""}. `,
      guess.piece ? `Its worst piece, in the frame, has a chance of ${Math.round(100 * chance)}% of being a flaw. ` : "",
      element("span", { className: "quiet" }, guess.reason && `Picked because ${guess.reason}.`));
    $("guess").hidden = false;
    $("ask-guess").ariaPressed = "true";
    document.querySelector(`.finding[data-key="${guess.driver}"]`)?.classList.add("deciding");
    $("card").style.setProperty("--chance", chance ?? 0);
    highlight("guessed", guess.piece && { finding: guess.driver, column, place });
  });
}

async function showProgress() {
  const progress = await ask("progress").catch(() => null);
  const here = progress?.queues[session.queue];
  clearTimeout(poll);
  poll = setTimeout(showProgress, !here || here.busy ? POLL_MS : IDLE_POLL_MS);
  if (!progress) return;
  for (const [name, { left }] of Object.entries(progress.queues)) {
    document.querySelector(`[data-queue=${name}] small`).textContent = left?.toLocaleString() ?? "";
  }
  const others = here.done - here.yours;
  $("count").textContent = `${here.yours.toLocaleString()} done${others ? `, others ${others.toLocaleString()}` : ""}`;
  [$("batch").value, $("batch").max] = here.batch ?? [here.done, here.done + (here.left ?? 0) || 1];
  const { cases, same, kappa } = progress.agreement ?? {};
  const agreement = !cases ? "" : `Two graders gave the same grade in ${same} of ${cases} cases` +
    `${kappa === null ? "" : ` (weighted kappa ${kappa.toFixed(2)})`}.`;
  $("agreement").textContent = agreement;
  $("status").textContent = `${here.status} ${session.queue === "disputes" ? agreement : ""}`;
  if (!card && $("empty")) showEmpty(here, progress.waiting);
}

// A page that nobody looks at must take no case, so one that turns up later is only announced.
function showEmpty(here, waiting) {
  const awaited = auditing;
  auditing = here.left === null && here.busy;
  const unknown = auditing ? "Working…" : "The audit cannot run yet.";
  $("empty").textContent = waiting ? "A case is waiting." : here.left === null ? unknown : EMPTY[session.queue];
  $("resume").hidden = !waiting;
  if (waiting && awaited) load();
}

function moveAmongGrades(key) {
  const buttons = [...$("grades").children];
  const at = buttons.indexOf(document.activeElement);
  if (key === "ArrowRight") return buttons[(at + 1) % buttons.length].focus();
  if (key === "ArrowLeft") return buttons.at(Math.max(at, 0) - 1).focus();
  const starting = (text) => buttons.find((button) => button.value === text) ??
    buttons.find((button) => button.value.startsWith(text));
  typed = starting(typed + key) ? typed + key : key;
  starting(typed)?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key.toLowerCase();
  const button = [...document.querySelectorAll("button[data-key]")].find((b) => b.dataset.key === key);
  if ($("viewer").open && button && !event.repeat && !busy) $("viewer").close();
  else if (event.target.closest("dialog") || document.querySelector("dialog[open]")) return;
  if (event.target === $("note")) {
    if (key !== "escape" && (key !== "enter" || event.shiftKey)) return;
    setNote($("note").value);
    $("main").focus();
  } else if (button) {
    if (!event.repeat) button.click(); // a key that is held down must not grade case after case
  } else if (key === "?") $("menu").click();
  else if (key === "z") enlarge(document.querySelector(".chosen img") ?? undefined);
  else if (key === "escape") aim(null);
  else if ((key === "j" || key === "k") && canChoose()) stepTarget(key === "j" ? 1 : -1);
  else if (/^(arrow(left|right)|[\d.-])$/.test(key)) moveAmongGrades(event.key);
  else return;
  event.preventDefault();
}

function signIn() {
  $("grader").value = localStorage.grader ?? "";
  $("sign-in").showModal();
  $("grader").select();
}

$("sign-in").onsubmit = () => {
  localStorage.grader = sessionStorage.grader = session.grader = $("grader").value.trim();
  load();
};
$("sign-in").onclose = () => session.grader || signIn();
$("menu").onclick = () => {
  $("help").returnValue = "";
  $("help").showModal();
};
$("help").onclose = () => $("help").returnValue === "change" && signIn();
for (const tab of document.querySelectorAll("[data-queue]")) {
  tab.onclick = () => exchange(async () => {
    show(await ask("next", { queue: tab.dataset.queue }));
    tell("");
  });
}
$("at-least").onclick = () => aim(null, $("at-least").ariaPressed !== "true");
$("cannot-tell").onclick = () => answer({ verdict: "cannot tell" });
$("skip").onclick = () => answer({ verdict: "skip" });
$("undo").onclick = () => undo(latest[0]);
$("open-history").onclick = showHistory;
$("note").oninput = () => setNote($("note").value, true);
$("ask-guess").onclick = toggleGuess;
$("ask-mark").onclick = toggleMarking;
$("card").addEventListener("click", pointAt, true);
$("card").onkeydown = (event) => event.key === "Enter" && event.target.matches("span.piece") && pointAt(event);
$("add-note").onclick = () => {
  $("note").hidden = false;
  $("note").focus();
};
$("more").onclick = () => $("main").scrollBy(0, 0.85 * $("main").clientHeight);
$("main").onscroll = showWhatIsBelow;
for (const id of ["main", "card"]) new ResizeObserver(showWhatIsBelow).observe($(id));
document.addEventListener("keydown", onKey);
if (session.grader) load();
else signIn();
