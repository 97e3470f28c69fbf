"""Trains from the page, by running `mol retrain` in a process of its own."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from molcore import MolError
from molcore_flows._runtime.console import tell
from molcore_flows._runtime.processes import guarded

_MOL = [sys.executable, "-P", "-c", "from molcore_flows._cli import main; main()"]
_STARTING = "Starting Prefect and MLflow, which takes longest the first time"


class Training:
    """Runs one training at a time, and keeps what became of the last.

    `mol retrain` crowns a first model as `mol train` does, and a later one only through the gate.
    """

    def __init__(self, name: str, spec: Path, data_dir: Path | str | None = None) -> None:
        self._name = name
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

    def promote(self, version: int, champion: int | None) -> None:
        """Make the version champion by hand, if it is on offer in place of this `champion`."""
        with self._starting:
            offer = self._outcome and self._outcome["offer"]
            if offer != {"version": version, "champion": champion}:
                raise MolError(f"Version {version} is no longer on offer. Train again.")
            reason = "It was chosen in the page of `mol review`, as it did better on the holdout."
            command = [*_MOL, "models", "promote", self._name, str(version), "--reason", reason]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise MolError(done.stderr.strip())
            words = f"Version {version} is now the champion, by your decision."
            undo = f"To take that back, run `mol models rollback {shlex.quote(self._name)}`."
            self._outcome = {"decision": "promoted", "words": words, "reason": undo, "offer": None}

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
        return {"decision": "failed", "words": words, "reason": result["error"], "offer": None}
    offer = None
    decision, champion = result["decision"], result["champion"]
    if decision == "promoted":
        words = f"Version {champion} is now the champion: the model that grades new cases."
    elif decision == "kept" and _did_better(result):
        offer = {"version": result["version"], "champion": champion}
        words = (
            f"Version {result['version']} did better on the holdout, but the holdout is too small "
            f"to rule out luck. So version {champion} stays champion, unless you decide otherwise."
        )
    elif decision == "kept":
        words = f"Version {champion} stays champion. The gate refused version {result['version']}."
    else:
        words = f"Nothing is new since the last training, so version {champion} stays champion."
    return {"decision": decision, "words": words, "reason": result["reason"], "offer": offer}


def _did_better(result: dict[str, Any]) -> bool:
    """Whether a sound challenger has a lower RPS and nothing worse, and is only unproven."""
    tests = result["tests"]
    has_lower_rps = all(t["challenger"] < t["rival"] for t in tests if t["measure"] == "rps")
    is_no_worse = all(test["challenger"] <= test["rival"] for test in tests)
    is_sound = not {"poor-model", "grade-change", "promise-broken"} & set(result["warning_codes"])
    return has_lower_rps and is_no_worse and is_sound and not all(t["passed"] for t in tests)
