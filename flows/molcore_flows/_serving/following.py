"""Keeps a server's model the one that an alias, such as champion, points to."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._grading.model import Model
from molcore_flows._models.registry import REGISTERED, aliased, source_of
from molcore_flows._runtime.console import logger
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._serving.example import example_request
from molcore_schemas import load_spec

POLL_SECONDS = 2.0
RETRY_SECONDS = 6.0
LONGEST_PROBLEM = 500

Version = tuple[str, str | None]
"""A version's URI, and where its files are: a model that is registered anew uses old numbers."""


class Follower:
    """`model` is replaced in one step, and only by a model that has loaded and graded a case.

    `problem` says why it may not be the version that is wanted, and is None if all is well.
    A URI with no alias names one version for good, so there is nothing to follow.
    `fallback` is a version to start with if the wanted one cannot be had, and `accept` takes the
    place of the stored spec's. `spec_file` says where the lookups are.
    """

    def __init__(
        self,
        uri: str,
        tracker: Tracker | None,
        accept: list[str] | None = None,
        fallback: str | None = None,
        spec_file: str | None = None,
    ) -> None:
        self.uri = uri
        self.accept = accept
        self.spec_file = spec_file
        self._lookups = load_spec(spec_file).lookups if spec_file else []
        self._tracker = tracker
        named = REGISTERED.fullmatch(uri)
        self._alias = (named["name"], named["alias"]) if named and named["alias"] else None
        self._retry_at: dict[Version, float] = {}
        self.problem: str | None = None
        self._told_of: tuple[str, type] | None = None
        try:
            self._serving = self._wanted() if self._alias else (uri, None)
            self.model = self._tried(self._serving[0])
        except Exception:
            if fallback is None:
                raise
            self._serving = (fallback, None)
            self.model = self._tried(fallback)

    def follow(self, stop: threading.Event, changed: Callable[[], None]) -> None:
        """Check until `stop` is set, and call `changed` after each check."""
        while self._alias and not stop.wait(POLL_SECONDS):
            self.check()
            changed()

    def check(self) -> None:
        try:
            wanted = self._wanted()
        except Exception as error:
            self._set_problem("The registry cannot be followed", error)
            return
        if wanted == self._serving:
            self._clear_problem()
        elif time.monotonic() >= self._retry_at.get(wanted, 0):
            self._switch(wanted)

    def _switch(self, wanted: Version) -> None:
        uri, _ = wanted
        try:
            self.model = self._tried(uri)
        except Exception as error:
            self._retry_at = {wanted: time.monotonic() + RETRY_SECONDS}
            self._set_problem(f"{uri} does not load", error)
        else:
            self._serving = wanted
            self.problem = self._told_of = None
            logger.info(f"Now serving {self.model.uri}.")

    def _wanted(self) -> Version:
        assert self._alias
        assert self._tracker
        name, alias = self._alias
        number = aliased(self._tracker, name, alias)
        if number is None:
            raise MolError(f"No version of {name!r} is the {alias}.")
        return f"models:/{name}/{number}", source_of(self._tracker, name, number)

    def _tried(self, uri: str) -> Model:
        """Load a model and grade a made-up case, which shows that it works and warms it up."""
        model = Model.load(uri, self._tracker, self.accept, self._lookups)
        try:
            cases = model.reader.read(example_request(model))
        except MolError:  # the spec may well rule such a case out
            return model
        model.reply(cases)
        return model

    def _set_problem(self, what: str, error: Exception) -> None:
        """A problem is logged when it starts, and not at every check."""
        self.problem = without_secrets(f"{what}: {error}")[:LONGEST_PROBLEM].rstrip(".") + "."
        if (what, type(error)) != self._told_of:
            logger.warning(f"Warning: {self.problem} Still serving {self.model.uri}.")
        self._told_of = (what, type(error))

    def _clear_problem(self) -> None:
        if self.problem:
            logger.info(f"The registry agrees again. Still serving {self.model.uri}.")
        self.problem = self._told_of = None
