"""The cache of embeddings saves work, and whatever happens to it costs only that saving."""

import logging
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from molcore._encoding import cache, progress

TEXTS = ["x" * n for n in range(1, 41)]


def computed(texts=TEXTS):
    """Those of the texts that the cache lacked. Every embedding must be right."""
    lacking = []

    def embed(batch):
        lacking.extend(batch)
        return [np.full(500, len(text)) for text in batch]

    found = cache.EmbeddingCache("lengths", str.encode).embeddings(texts, embed)
    assert [set(row) for row in found] == [{len(text)} for text in texts]
    return lacking


def garble_the_numbers(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE embeddings SET numbers = zeroblob(1000)")


MISHAPS = {
    "folder deleted": lambda path: shutil.rmtree(path.parent),
    "file deleted": Path.unlink,
    "file emptied": lambda path: path.write_bytes(b""),
    "file cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "another file": lambda path: path.write_bytes(b"no database" * 1000),
    "numbers garbled": garble_the_numbers,
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_cache_that_is_lost_or_damaged_fills_again(mishap):
    assert (computed(), computed()) == (TEXTS, [])
    MISHAPS[mishap](cache.cache_file())
    assert (computed(), computed()) == (TEXTS, [])


def test_a_temporary_cache_serves_where_the_folder_cannot_be_made(monkeypatch):
    Path("taken").touch()
    monkeypatch.setenv("MOL_CACHE", "taken/cache")
    assert (computed(), computed()) == (TEXTS, [])


def test_threads_get_their_embeddings_while_the_folder_is_being_deleted():
    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(computed) for _ in range(20)]
        while not all(each.done() for each in running):
            shutil.rmtree(cache.cache_file().parent, ignore_errors=True)
    assert {text for each in running for text in each.result()} == set(TEXTS)


def test_a_full_cache_drops_what_has_been_unused_for_longest(monkeypatch):
    monkeypatch.setattr(cache, "DROPPED_AT_ONCE", 16)
    computed()
    monkeypatch.setattr(cache, "MOST_BYTES", 40_000)
    assert computed(["y"]) == ["y"]
    assert (computed(TEXTS[16:]), computed(TEXTS[:16])) == ([], TEXTS[:16])


def test_only_long_embedding_says_how_far_it_has_come(monkeypatch, caplog):
    texts = [str(n) for n in range(2 * cache.BATCH + 1)]
    monkeypatch.setattr(progress.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(progress.logger, "propagate", False)
    caplog.set_level(logging.INFO, progress.logger.name)
    computed(texts[:3])
    assert not caplog.messages
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_REPORTS", -1)
    computed(texts)
    assert caplog.messages == [f"  embedding: {done} of 129" for done in (64, 128, 129)]
