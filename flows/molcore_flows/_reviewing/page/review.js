// The page's state and controls. The server decides what is asked next; nothing counts as saved
// until it has said so.

import { $, caseName, dateAndTime, drawCard, element, fieldOf, hasMore, inWords, withItsCase } from "./card.js";
import { drawGrades, forgetTyped, keysOf, moveAmongGrades } from "./grades.js";
import { hideGuess, isGuessShown, showGuess } from "./guess.js";
import { holdWhileShown, letGo } from "./holding.js";
import { drawIdle, explainIdle, isWelcome } from "./idle.js";
import { highlight, markFrom, reveal } from "./pieces.js";
import { showProgress } from "./progress.js";
import { ask, changeDraft, draftOf, isSame, recall, remember, session } from "./session.js";
import { enlarge } from "./viewer.js";

const SETTLE_MS = 350; // a double tap must not answer the next question unseen
const CLIPPED_PX = 12; // no more than a finding's padding

let card = null; // the case on the screen, and the question about it
let asOf = 0; // the last answer, of anybody, that the server had when it sent that case
let latest = []; // this grader's answers, newest first
let target = null; // in a whole case, the finding that the next grade is for, if any
let interrupted = null; // the question that an undo took off the screen
let query = "case"; // as in mol review --query
let scale = [];
let busy = false;

const isPressed = (id) => $(id).ariaPressed === "true";

function tell(text, fault = false) {
  $("message").textContent = text;
  $("message").className = fault ? "fault" : "";
}

// Runs one exchange with the server at a time. Keys and taps in between are dropped.
async function exchange(work, failure = "") {
  if (busy) return;
  busy = true;
  $("main").ariaBusy = "true";
  const moment = () => [card?.question, asOf, latest[0]?.id];
  const before = moment();
  try {
    await work();
  } catch (error) {
    tell(failure + error.message, true);
  }
  showProgress(explainIdle);
  if (!isSame(moment(), before)) await new Promise((done) => setTimeout(done, SETTLE_MS));
  busy = false;
  $("main").ariaBusy = "false";
}

// Shows what the grader last had in a queue, if that is still open and free, or else what is next.
function open(queue = session.queue) {
  return exchange(async () => {
    const take = queue !== "new" || Boolean(sessionStorage.started);
    const wanted = recall(`last of ${queue}`);
    const left = card?.question;
    show(await ask("next", { queue, take, wanted }));
    tell(dropStaleMark() || unsaved(left) || (card && unsaved(wanted)) || "");
  });
}

function start() {
  sessionStorage.started = true;
  open();
}

// Says so if a question that is not on the screen has a draft.
function unsaved(question) {
  if (!question || isSame(question, card?.question)) return "";
  const { note, mark, name } = draftOf(question);
  return mark || note ? `Your ${mark ? "mark" : "note"} on ${name} is not saved yet, and waits with that case.` : "";
}

// The server may have been started again on edited data since a mark was made.
function dropStaleMark() {
  const mark = card && draftOf(card.question).mark;
  if (!mark || fieldOf(card, mark)?.version === mark.version) return "";
  keepDraft({ mark: null });
  showMark();
  return "This case has changed since you marked it. Mark it again.";
}

function show(state) {
  const same = isSame(state.card?.question, card?.question) && state.queue === session.queue;
  if (!isSame(scale, state.scale)) drawGrades((scale = state.scale), give);
  sessionStorage.queue = session.queue = state.queue;
  ({ card, as_of: asOf, history: latest, query } = state);
  if (card) remember(`last of ${session.queue}`, card.question);
  document.title = `${state.name}: review`;
  $("name").textContent = state.name;
  $("who").textContent = state.grader;
  for (const tab of document.querySelectorAll("[data-queue]")) {
    tab.ariaCurrent = String(tab.dataset.queue === session.queue);
  }
  $("undo").title = latest.length ? `Undo ${withItsCase(latest[0])}` : "";
  $("controls").hidden = isWelcome();
  $("note").value = card ? draftOf(card.question).note : "";
  $("note").hidden = !$("note").value;
  if (!same) for (const scrolled of [window, $("main")]) scrolled.scrollTo(0, 0);
  if (!card) $("card").replaceChildren(...drawIdle(state, start, signIn));
  draw(same && isPressed("show-all"));
  (card ? $("main") : $("resume")).focus({ preventScroll: true });
}

// With `all`, a question about a finding or a piece is shown within its whole case.
function draw(all) {
  const choose = canChoose() ? (key) => aim(key === target?.key ? null : key) : null;
  if (card) $("card").replaceChildren(...drawCard(card, { all, amongParts: query !== "case", choose, enlarge }));
  const piece = card?.question.piece;
  $("show-all").ariaPressed = String(all);
  $("show-all").hidden = !card || !hasMore(card);
  $("at-least").hidden = Boolean(card?.part);
  $("ask-mark").hidden = $("mark-large").hidden = Boolean(piece) || !document.querySelector("#card .piece");
  hideGuess();
  aim(null);
  highlight("asked", piece ? [piece] : []);
  highlight("pointed", []);
  highlight("saved", (card?.said ?? []).flatMap(({ grader, mark, piece: graded }) =>
    mark || (graded && !piece) ? [{ ...(mark ?? graded), label: grader }] : []));
  showMark();
  reveal("asked");
  reveal("marked");
  showWhatIsBelow();
}

// The worst finding sets the grade, so one that is out of sight must not be overlooked.
function showWhatIsBelow() {
  const edge = $("main").getBoundingClientRect().bottom + CLIPPED_PX;
  const below = [...document.querySelectorAll(card?.part ? "#card .asked" : ".finding")]
    .filter((part) => part.getBoundingClientRect().bottom > edge).length;
  $("more").hidden = !below;
  $("more").textContent = `↓ More below${below > 1 && !card.part ? `: ${below} findings` : ""}`;
}

const canChoose = () => session.queue === "new" && card?.findings.length > 1 && !card.part;

// Makes a finding, or with null what was asked about, the thing that the next grade is for.
function aim(key, atLeast = false) {
  target = (canChoose() && card.findings.find((finding) => finding.key === key)) || null;
  forgetTyped();
  for (const section of document.querySelectorAll(".finding")) {
    const chosen = section.dataset.key === target?.key;
    section.classList.toggle("chosen", chosen);
    section.querySelector(".choose")?.setAttribute("aria-pressed", chosen);
    if (chosen) section.scrollIntoView({ block: "nearest" });
  }
  const part = target?.name ?? card?.part;
  const prompt = part ? `${part} alone is` : `The case is${atLeast ? " at least" : ""}`;
  $("prompt").textContent = prompt;
  $("viewer-keys").textContent = keysOf(scale).length ? `${prompt}: press ${keysOf(scale).join(", ")}` : "";
  $("at-least").ariaPressed = String(atLeast);
  $("controls").classList.toggle("partial", atLeast || Boolean(part));
  for (const button of $("controls").querySelectorAll("button")) {
    button.disabled = ["undo", "open-history"].includes(button.id) ? !latest.length : !card;
  }
  $("at-least").disabled ||= session.queue !== "new";
}

function stepTarget(by) {
  const keys = [null, ...card.findings.map((finding) => finding.key)];
  aim(keys.at((keys.indexOf(target?.key ?? null) + by) % keys.length));
}

const keepDraft = (change) => changeDraft(card.question, { ...change, name: caseName(card) });

function showMark(choosing = false) {
  const mark = card && draftOf(card.question).mark;
  highlight("marked", mark ? [mark] : []);
  for (const id of ["ask-mark", "mark-large"]) {
    $(id).ariaPressed = String(choosing);
    $(id).querySelector("span").textContent = mark ? "Unmark" : "Mark";
  }
  document.body.classList.toggle("marking", choosing);
  for (const span of document.querySelectorAll("span.piece")) span.tabIndex = choosing ? 0 : -1;
}

function toggleMarking() {
  if ($("ask-mark").hidden) return;
  const { mark } = draftOf(card.question);
  const choosing = !mark && !isPressed("ask-mark");
  keepDraft({ mark: null });
  showMark(choosing);
  tell(choosing ? "Point to the sentence or the spot that sets the grade." : mark ? "The mark is taken away." : "");
}

function pointAt(event) {
  const mark = isPressed("ask-mark") && markFrom(event);
  if (!mark) return;
  event.stopPropagation(); // a picture must not be enlarged
  keepDraft({ mark });
  showMark();
  tell("Marked. It is saved with your grade.");
}

function confirmed(question) {
  $("question").textContent = question;
  $("confirm").returnValue = "";
  $("confirm").showModal();
  return new Promise((done) => ($("confirm").onclose = () => done($("confirm").returnValue === "yes")));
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

const give = (grade) => answer({ verdict: isPressed("at-least") ? "at least" : "grade", grade }, target);

function answer(said, finding = null) {
  return exchange(async () => {
    const asked = card;
    const about = finding ? { key: finding.key, piece: null } : asked.question;
    const ungraded = asked.findings.filter((each) => each !== finding && !each.answer && !each.recorded);
    const goesOn = Boolean(finding && ungraded.length);
    const { note, mark } = draftOf(asked.question);
    const isOfCase = about.key === asked.key;
    const withMark = mark && said.grade && (isOfCase || fieldOf(asked, mark)?.markable.includes(about.key));
    const markWaits = !withMark && (goesOn || said.verdict === "skip");
    const lost = `A mark needs a grade, of its own finding or of the case. Save “${inWords(said)}” without your mark?`;
    if (mark && !withMark && !markWaits && !(await confirmed(lost))) return tell("Not saved. Your mark is still there.");

    const state = await send({
      ...said,
      ...about,
      note,
      mark: withMark ? { ...mark, finding: isOfCase ? mark.finding : about.key } : null,
      recorded: asked.recorded,
      as_of: asOf,
      wanted: goesOn ? asked.question : interrupted,
    });
    if (!state) {
      show(await ask("next", { wanted: asked.question }));
      return tell("Not saved.");
    }
    changeDraft(asked.question, { note: "", mark: markWaits ? mark : null });
    if (!goesOn) interrupted = null;
    show(state);
    const outcome = state.unused ? "Kept as a disagreement, and not used yet" : "Saved";
    tell(`${outcome}: ${withItsCase(state.saved)}. ${unsaved(asked.question)}`, state.unused);
    if (goesOn && isSame(card?.question, asked.question)) {
      aim(ungraded.find((each) => asked.findings.indexOf(each) > asked.findings.indexOf(finding))?.key);
    }
  }, "Not saved. ");
}

function undo(earlier) {
  return exchange(async () => {
    const left = card?.question;
    sessionStorage.started = true;
    const state = await ask("undo", { answer: earlier.id, wanted: left });
    if (state.is_back) {
      const { question } = state.card;
      const { note, mark } = draftOf(question);
      changeDraft(question, { note: note || earlier.note, mark: mark ?? earlier.mark, name: earlier.case_name });
      if (!isSame(question, left)) interrupted ??= left;
    }
    show(state);
    if (state.is_back) aim(earlier.key);
    const after = state.is_back ? unsaved(left) : "That case is with another grader, or has another answer.";
    tell(`Undone: ${withItsCase(earlier)}. ${after}`);
  }, "Not undone. ");
}

function showHistory() {
  $("history-list").replaceChildren(...latest.map((earlier) => element("li", {},
    element("span", {}, withItsCase(earlier),
      earlier.quote && element("q", { dir: "auto" }, earlier.quote),
      element("small", {}, dateAndTime(earlier.time))),
    element("button", { ariaLabel: `Undo ${withItsCase(earlier)}`, onclick: () => undo(earlier) }, "Undo"))));
  $("history").showModal();
}

function toggleGuess() {
  if (isGuessShown()) return hideGuess();
  exchange(async () => {
    const guess = await ask("guess", card.question);
    tell("");
    showGuess(guess, card);
  });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key.toLowerCase();
  const button = [...document.querySelectorAll("button[data-key]")].find((b) => b.dataset.key === key);
  if ($("viewer").open && button && !event.repeat && !busy) {
    if (button !== $("ask-mark")) $("viewer").close();
  } else if (event.target.closest("dialog") || document.querySelector("dialog[open]")) return;
  if (event.target === $("note")) {
    if (key !== "escape" && (key !== "enter" || event.shiftKey)) return;
    $("note").hidden = !$("note").value;
    $("main").focus();
  } else if (button) {
    // A key that is held down must not grade case after case.
    if (!event.repeat && !button.hidden) button.click();
  } else if (key === "?") $("menu").click();
  else if (key === "z") enlarge(document.querySelector(".chosen img, .asked img") ?? undefined);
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

$("sign-in").onsubmit = () => exchange(async () => {
  await letGo();
  sessionStorage.removeItem("started");
  interrupted = null;
  localStorage.grader = sessionStorage.grader = session.grader = $("grader").value.trim();
  show(await ask("next", { queue: "new", take: false }));
  tell("");
});
$("sign-in").onclose = () => session.grader || busy || signIn();
$("menu").onclick = () => {
  $("help").returnValue = "";
  $("help").showModal();
};
$("help").onclose = () => ({ change: signIn, history: showHistory })[$("help").returnValue]?.();
for (const tab of document.querySelectorAll("[data-queue]")) tab.onclick = () => open(tab.dataset.queue);
$("at-least").onclick = () => aim(null, !isPressed("at-least"));
$("cannot-tell").onclick = () => answer({ verdict: "cannot tell" });
$("skip").onclick = () => answer({ verdict: "skip" });
$("undo").onclick = () => undo(latest[0]);
$("open-history").onclick = showHistory;
$("show-all").onclick = () => draw(!isPressed("show-all"));
$("note").oninput = () => keepDraft({ note: $("note").value });
$("ask-guess").onclick = toggleGuess;
$("ask-mark").onclick = $("mark-large").onclick = toggleMarking;
for (const id of ["card", "stage"]) $(id).addEventListener("click", pointAt, true);
$("card").addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("span.piece") && pointAt(event));
$("add-note").onclick = () => {
  $("note").hidden = false;
  $("note").focus();
};
$("more").onclick = () => $("main").scrollBy(0, 0.85 * $("main").clientHeight);
$("main").onscroll = showWhatIsBelow;
for (const id of ["main", "card"]) new ResizeObserver(showWhatIsBelow).observe($(id));
document.addEventListener("keydown", onKey);
holdWhileShown(
  () => !busy && card?.question,
  () => tell("This case has gone to another grader, or has its answer by now. Load the page again.", true),
);
if (session.grader) open();
else signIn();
