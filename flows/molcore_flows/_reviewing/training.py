"""Trains from the page, by running `mol retrain` in a process of its own."""

from __future__ import annotations

import json
import re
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
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.processes import guarded
from molcore_flows._runtime.settings import home

_MOL = [sys.executable, "-P", "-c", "from molcore_flows._cli import main; main()"]
_STARTING = "Starting Prefect and MLflow, which takes longest the first time"
_STEP = re.compile(r"(?!Warning:|Error:)\S.*[^.:]")
"""A line that names a step. Details are indented, and remarks are sentences."""


class Training:
    """Runs one training at a time, and keeps what became of the last.

    `mol retrain` crowns a first model as `mol train` does, and a later one only through the gate.
    A model that did better, but that the gate could not prove, stays on offer until another is
    judged. The offer is kept in the home folder, as training again would find nothing new.
    """

    def __init__(self, name: str, spec: Path, data_dir: Path | str | None = None) -> None:
        self._name = name
        self.arguments = [str(spec), *(["--data-dir", str(data_dir)] if data_dir else [])]
        self._offer_file = home() / "offers" / f"{name}.json"
        self._starting = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._follower: threading.Thread | None = None
        self._began = 0.0
        self._step = ""
        self._outcome: dict[str, Any] | None = None

    @property
    def running(self) -> bool:
        return self._follower is not None and self._follower.is_alive()

    @property
    def offer(self) -> dict[str, int] | None:
        """The "version" that may take the place of the "champion" with which it was compared."""
        if self.running or not self._offer_file.exists():
            return None
        return json.loads(self._offer_file.read_text()) or None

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
            if self.offer != {"version": version, "champion": champion}:
                raise MolError(f"Version {version} is no longer on offer. Train again.")
            reason = "It was chosen in the page of `mol review`, as it did better on the holdout."
            command = [*_MOL, "models", "promote", self._name, str(version), "--reason", reason]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise MolError(done.stderr.strip())
            self._keep_offer({})
            words = f"Version {version} is now the champion, by your decision."
            undo = f"To take that back, run `mol models rollback {shlex.quote(self._name)}`."
            self._outcome = {"decision": "promoted", "words": words, "reason": undo}

    def stop(self) -> None:
        """End the run, if there is one, and wait for that. The champion comes to no harm."""
        if self.running and self._process and self._process.stdin and self._follower:
            tell("Stopping the training")
            self._process.stdin.close()
            self._follower.join()

    def described(self) -> dict[str, Any]:
        if self.running:
            seconds = round(time.monotonic() - self._began)
            return {"running": True, "step": self._step, "seconds": seconds}
        return {"running": False, "outcome": self._outcome, "offer": self.offer}

    def _keep_offer(self, offer: dict[str, int]) -> None:
        self._offer_file.parent.mkdir(parents=True, exist_ok=True)
        write_text(self._offer_file, json.dumps(offer))

    def _follow(self, process: subprocess.Popen[bytes], printed: IO[bytes]) -> None:
        tell("Training, as the page has asked")
        with process, printed:
            for line in process.stderr or ():
                if _STEP.fullmatch(text := line.decode(errors="replace").rstrip()):
                    self._step = text
            process.wait()
            printed.seek(0)
            result = {"error": f"It was cut short. The last that it said was: {self._step}."}
            with suppress(ValueError):
                result = json.load(printed)
        self.conclude(result)

    def conclude(self, result: dict[str, Any]) -> None:
        """Take note of what `mol retrain --json` has printed."""
        if "version" in result:
            offer = {"version": result["version"], "champion": result["champion"]}
            self._keep_offer(offer if _is_only_unproven(result) else {})
        self._outcome = outcome = _in_words(result)
        tell(f"{outcome['words']} {outcome['reason']}".strip())


def _in_words(result: dict[str, Any]) -> dict[str, Any]:
    if "error" in result:
        words = "Training failed, and no model was replaced. Your answers are safe."
        return {"decision": "failed", "words": words, "reason": result["error"]}
    decision, champion = result["decision"], result["champion"]
    if decision == "promoted":
        words = f"Version {champion} is now the champion: the model that grades new cases."
    elif decision == "kept":
        words = f"Version {result['version']} is trained, but version {champion} stays champion."
    else:
        words = f"Nothing is new since the last training, so version {champion} stays champion."
    outcome = {"decision": decision, "words": words, "reason": result["reason"]}
    return outcome | {"has_figures": bool(result.get("tests"))}


def _is_only_unproven(result: dict[str, Any]) -> bool:
    """Whether the gate refused a sound challenger that has a lower RPS, and nothing worse."""
    tests = result["tests"]
    if result["decision"] != "kept" or all(test["passed"] for test in tests):
        return False
    has_lower_rps = all(t["challenger"] < t["rival"] for t in tests if t["measure"] == "rps")
    is_no_worse = all(test["challenger"] <= test["rival"] for test in tests)
    is_sound = not {"poor-model", "grade-change", "promise-broken"} & set(result["warning_codes"])
    return has_lower_rps and is_no_worse and is_sound
