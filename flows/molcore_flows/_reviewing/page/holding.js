// Keeps the case on the screen from other graders, for as long as somebody is there to grade it.

import { ask, session } from "./session.js";

const RENEW_MS = 15000;
const AWAY_MS = 30 * 60000;

// `shown()` gives the question on the screen, if any. `lost()` is called if another grader has it.
export function holdWhileShown(shown, lost) {
  let lastSign = Date.now();
  async function renew() {
    const wanted = shown();
    if (!wanted || Date.now() - lastSign > AWAY_MS) return;
    const reply = await ask("keep", { wanted }).catch(() => null);
    if (reply?.taken && shown() === wanted) lost();
  }
  for (const sign of ["keydown", "pointerdown", "wheel"]) {
    addEventListener(sign, () => (lastSign = Date.now()), { capture: true, passive: true });
  }
  setInterval(renew, RENEW_MS);
  document.addEventListener("visibilitychange", () => document.hidden || renew());
  addEventListener("pagehide", letGo);
}

// A page that has taken nothing must not free what the same grader has on another device.
export const letGo = async () => sessionStorage.started && ask("leave", session).catch(() => null);
