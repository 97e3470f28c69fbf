// Who is grading, and what outlasts a reload or a change of tab: their place, and what they have
// not saved yet.

export const session = { grader: sessionStorage.grader, queue: sessionStorage.queue ?? "new" };

export async function ask(action, more = {}) {
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...session, ...more }),
    keepalive: action === "leave", // it is sent as the page closes
  }).catch(() => {
    throw new Error("The server does not answer. Is mol review running? Then try again.");
  });
  const reply = await response.json().catch(() => ({ message: "The server failed; see its log." }));
  if (!response.ok) throw Object.assign(new Error(reply.message), { isQuestion: response.status === 409 });
  return reply;
}

const keyOf = (name) => JSON.stringify([session.grader, name]);

export const recall = (name) => JSON.parse(sessionStorage.getItem(keyOf(name)));

export function remember(name, value) {
  if (value) sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  else sessionStorage.removeItem(keyOf(name));
}

// A draft is the note and the mark that go with the next answer to a question.
export const draftOf = (question) => recall(question) ?? { note: "", mark: null };

export function changeDraft(question, change) {
  const draft = { ...draftOf(question), ...change };
  remember(question, (draft.note || draft.mark) && draft);
}

export const isSame = (question, other) => JSON.stringify(question) === JSON.stringify(other);
