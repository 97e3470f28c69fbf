"""What the server tells Prometheus."""

from __future__ import annotations

import os
from collections import Counter as Tally
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from psutil import pid_exists

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""With several workers, each keeps its figures in this folder, and any of them adds them up."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        common: dict[str, Any] = {"namespace": "mol", "registry": CollectorRegistry()}
        self._requests = Counter(
            "requests", "Requests for grades, by status.", ["status"], **common
        )
        self._seconds = Histogram(
            "request_seconds", "Time to answer one.", buckets=_SECONDS, **common
        )
        self._grades = Counter("grades", "Cases, by the grade given.", ["grade"], **common)
        self._warnings = Counter("warnings", "Warnings in replies.", **common)
        self._version = Gauge(
            "model_version", "The version that is served.", multiprocess_mode="livemin", **common
        )
        self._stale = Gauge(
            "model_stale",
            "1 if the registry is down, or the champion does not load.",
            multiprocess_mode="livemax",
            **common,
        )
        self._folder = os.environ.get(SHARED_FOLDER)
        self._registry = CollectorRegistry() if self._folder else common["registry"]
        if self._folder:
            MultiProcessCollector(self._registry)
        else:
            ProcessCollector(registry=self._registry)

    def count_request(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def count_reply(self, reply: dict[str, Any]) -> None:
        for grade, count in Tally(row["grade"] for row in reply["predictions"]).items():
            self._grades.labels("" if grade is None else grade).inc(count)
        self._warnings.inc(len(reply["warnings"]))

    def set_model(self, version: int | None, scale: list[Any], stale: bool) -> None:
        self._version.set(version or 0)
        self._stale.set(stale)
        for grade in scale:  # a grade that is never given shows as 0, so that it can be alerted on
            self._grades.labels(grade)

    def page(self, accept: str) -> tuple[bytes, str]:
        """The figures, and their content type."""
        if self._folder:
            for path in Path(self._folder).glob("gauge_live*.db"):
                pid = path.stem.rpartition("_")[2]
                if not pid_exists(int(pid)):
                    mark_process_dead(pid)  # or a killed worker's version would be shown for ever
        encode, content_type = choose_encoder(accept)
        return encode(self._registry), content_type
