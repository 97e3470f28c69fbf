"""Trains from the page, by running `mol retrain` in a process of its own."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from molcore_flows._runtime.console import tell
from molcore_flows._runtime.processes import guarded

_MOL = [sys.executable, "-P", "-c", "from molcore_flows._cli import main; main()"]
_STARTING = "Starting Prefect and MLflow, which takes longest the first time"


class Training:
    """Runs one training at a time, and keeps what became of the last.

    `mol retrain` crowns a first model as `mol train` does, and a later one only through the gate.
    """

    def __init__(self, spec: Path, data_dir: Path | str | None = None) -> None:
        self.arguments = [str(spec), *(["--data-dir", str(data_dir)] if data_dir else [])]
        self._starting = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._follower: threading.Thread | None = None
        self._began = 0.0
        self._step = ""
        self._outcome: dict[str, Any] | None = None

    @property
    def running(self) -> bool:
        return self._follower is not None and self._follower.is_alive()

    def start(self) -> None:
        """Begin a run, unless one is under way, and return at once."""
        with self._starting:
            if self.running:
                return
            self._began, self._step, self._outcome = time.monotonic(), _STARTING, None
            printed = TemporaryFile()  # noqa: SIM115  (the follower closes it)
            command = [*_MOL, "retrain", "--json", *self.arguments]
            self._process = guarded(command, stdout=printed, stderr=subprocess.PIPE)
            self._follower = threading.Thread(
                target=self._follow, args=(self._process, printed), daemon=True
            )
            self._follower.start()

    def stop(self) -> None:
        """End the run, if there is one, and wait for that. The champion comes to no harm."""
        if self.running and self._process and self._process.stdin and self._follower:
            tell("Stopping the training")
            self._process.stdin.close()
            self._follower.join()

    def described(self) -> dict[str, Any]:
        if self.running:
            seconds = round(time.monotonic() - self._began)
            return {"running": True, "step": self._step, "seconds": seconds, "outcome": None}
        return {"running": False, "outcome": self._outcome}

    def _follow(self, process: subprocess.Popen[bytes], printed: IO[bytes]) -> None:
        tell("Training, as the page has asked")
        with process, printed:
            has_failed = False
            for line in process.stderr or ():
                text = line.decode(errors="replace").rstrip()
                has_failed |= text.startswith("Error:")
                if text and not has_failed and not text.startswith(("Warning:", " ")):
                    self._step = text
            process.wait()
            printed.seek(0)
            result = {"error": f"It was cut short. The last that it said was: {self._step}."}
            with suppress(ValueError):
                result = json.load(printed)
        self._outcome = outcome_of(result)
        tell(f"{self._outcome['words']} {self._outcome['reason']}".strip())


def outcome_of(result: dict[str, Any]) -> dict[str, Any]:
    """What `mol retrain --json` has printed, in words."""
    if "error" in result:
        words = "Training failed, and no model was replaced. Your answers are safe."
        return {"decision": "failed", "words": words, "reason": result["error"]}
    decision, champion = result["decision"], result["champion"]
    if decision == "promoted":
        words = f"Version {champion} is now the champion: the model that grades new cases."
    elif decision == "kept":
        words = _why_kept(champion, result["version"], result["tests"])
    else:
        words = f"Nothing is new since the last training, so version {champion} stays champion."
    return {"decision": decision, "words": words, "reason": result["reason"]}


def _why_kept(champion: int, challenger: int, tests: list[dict[str, Any]]) -> str:
    """A small holdout holds back even a model that did better by every measure."""
    is_unproven = not all(test["passed"] for test in tests)
    if is_unproven and all(test["challenger"] < test["rival"] for test in tests):
        return (
            f"Version {challenger} did better on the holdout, but the holdout is too small to rule "
            f"out luck. So version {champion} stays champion, unless you replace it as below."
        )
    return f"Version {champion} stays champion. Version {challenger} did not pass the gate."
