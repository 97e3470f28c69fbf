"""Our cutter of sentences beside other splitters, on real notes and on hard ones that we wrote.

    pip install sentencex yasbd-lib pysbd syntok nupunkt

A sentence is found if one piece holds all of its words and no others. The other splitters are told
the language, which a column of notes does not say.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
from harness import ROOT, print_table

SPLITTERS = {
    "ours": (
        "from molcore.pieces import Sentences",
        "[piece for _, piece in Sentences().cut(text)]",
    ),
    "ours of format 3": (
        "from molcore._storage.old_cutters import IcuSentences",
        "[piece for _, piece in IcuSentences().cut(text)]",
    ),
    "icu4py": (
        "from icu4py.breakers import SentenceBreaker",
        "SentenceBreaker(text, language + '@ss=standard')",
    ),
    "sentencex": ("import sentencex", "sentencex.segment(language, text)"),
    "yasbd-lib": (
        "import functools, yasbd; detector = functools.cache(yasbd.BoundaryDetector)",
        "detector(lang=language).segment(text)",
    ),
    "pysbd": (
        "import pysbd; known = pysbd.languages.LANGUAGE_CODES",
        "pysbd.Segmenter(language if language in known else 'en').segment(text)",
    ),
    "syntok": (
        "from syntok.segmenter import analyze",
        "[''.join(t.spacing + t.value for t in s) for p in analyze(text) for s in p]",
    ),
    "nupunkt": ("import nupunkt", "nupunkt.sent_tokenize(text)"),
}
"""What imports each, and what cuts a `text` in a `language`."""


def wrapped(text):
    return "\n".join(textwrap.fill(line, 70) for line in text.split("\n"))


def terms():
    """Passages of terms of service, and the sentences that their publishers marked."""
    folder = Path(os.environ["MOL_DATA"]) / "terms"
    texts = pd.read_csv(folder / "passages.csv", index_col="passage")["text"]
    for passage, marks in pd.read_csv(folder / "clauses.csv").groupby("passage"):
        yield "en", texts[passage], [texts[passage][m.start : m.end] for m in marks.itertuples()]


def titles():
    """The titles of each of Mozilla's advisories in a row. They are full of names from code."""
    path = Path(os.environ["MOL_DATA"]) / "browser" / "advisories.jsonl"
    for line in path.read_text("utf-8").splitlines():
        flaws = json.loads(line)["flaws"]
        sentences = [flaw["title"].strip(" .") + "." for flaw in flaws if flaw.get("title")]
        yield "en", " ".join(sentences), sentences


def hard():
    for line in (ROOT / "tests" / "core" / "hard_sentences.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            language, text = line.replace("\\n", "\n").split(" ", 1)
            yield language, text.replace("|", ""), text.split("|")


def changed(notes, change):
    return [(language, change(text), sentences) for language, text, sentences in notes]


def letters(text):
    """Without tags, and without a leading number, which the publishers mark only sometimes."""
    text = re.sub(r"<[^>]*>|&\w+;|^\W*(?:[\d.]+|\w[.)]\s)", "", text.upper().casefold())
    return re.sub(r"[\W_]", "", text)


def found(split, notes):
    hits = []
    for language, text, sentences in notes:
        pieces = set(map(letters, split(language, text)))
        hits += [letters(sentence) in pieces for sentence in sentences]
    return sum(hits) / len(hits)


def first_use(name, setup, call):
    """Milliseconds to import it and cut one text, once molcore's own needs are imported."""
    script = (
        "import time, molcore._pictures, molcore._statistics, pandas, regex, PIL.ImageDraw\n"
        f"language, text, start = 'en', 'A b. C d.', time.process_time()\n{setup}\nlist({call})\n"
        "print(round(1000 * (time.process_time() - start)))"
    )
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))


def megabytes(name):
    return sum(file.size or 0 for file in distribution(name).files) / 1e6


def rows(sets):
    for name, (setup, call) in SPLITTERS.items():
        scope = {}
        exec(f"{setup}\ndef split(language, text): return list({call})", scope)
        shares = [found(scope["split"], notes) for notes in sets.values()]
        start = time.process_time()
        for language, text, _ in sets["Terms"]:
            scope["split"](language, text)
        seconds = time.process_time() - start
        speed = sum(len(text) for _, text, _ in sets["Terms"]) / seconds / 1e6
        size = "" if name.startswith("ours") else f"{megabytes(name):.1f}"
        yield name, *shares, f"{speed:.1f}", first_use(name, setup, call), size


if __name__ == "__main__":
    passages = list(terms())
    sets = {
        "Terms": passages,
        "Capitals": changed(passages, str.upper),
        "Small letters": changed(passages, str.lower),
        "Wrapped": changed(passages, wrapped),
        "Wrapped capitals": changed(passages, lambda text: wrapped(text.upper())),
        "Titles": list(titles()),
        "Hard": list(hard()),
    }
    costs = ["Million characters a second", "First use, ms", "MB"]
    print_table(["Splitter", *sets, *costs], rows(sets))
