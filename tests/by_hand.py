"""A clerk who has only the printed sheet and the raw files, and imports nothing of the product.

The clerk reads the page's text from top to bottom, and fails at an instruction that is unfamiliar.
"""

import csv
import re
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from html.parser import HTMLParser


class Paper(HTMLParser):
    """The paragraphs under each heading, and the rows of the tables there."""

    def __init__(self, html):
        super().__init__()
        self.paragraphs, self.rows = defaultdict(list), defaultdict(list)
        self.heading, self.text, self.cells = "", "", []
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL))

    def handle_starttag(self, tag, attrs):
        if tag in ("h2", "h3", "p", "li", "th", "td"):
            self.text = ""
        if tag == "tr":
            self.cells = []

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        text = " ".join(self.text.split())
        if tag in ("h2", "h3"):
            self.heading = text
        elif tag in ("p", "li"):
            self.paragraphs[self.heading].append(text)
        elif tag in ("th", "td"):
            self.cells.append(text)
        elif tag == "tr":
            self.rows[self.heading].append(self.cells)
            self.cells = []


def quoted(text):
    """The values in: "a", "b" or empty."""
    return re.findall(r'"(.*?)"(?=,| or |$)', text) + ([""] if text.endswith("empty") else [])


def listed(text):
    return re.split(", | or | and ", text)


def plain(name):
    """Signs, and the marks in a number, are no punctuation."""
    punctuation = r"[\s_]|(?<!\d)[.,;:/'()](?!\d)|(?<=\D)-(?=\D)"
    return re.sub(punctuation, "", name.lower()).lstrip("0") or name


def is_among(cell, names):
    return plain(cell) in map(plain, names)


def minutes(text):
    form = "%I:%M %p" if text.lower().endswith("m") else "%H:%M"
    clock = datetime.strptime(text, form)
    return clock.hour * 60 + clock.minute


def covers(span, total):
    if found := re.fullmatch(r"(-?\d+) or (less|more)", span):
        return total <= int(found[1]) if found[2] == "less" else total >= int(found[1])
    first, _, last = span.partition(" to ")
    return span == "any" or int(first) <= total <= int(last or first)


class Clerk:
    def __init__(self, html, folder):
        self.paper, self.folder = Paper(html), folder
        self.markers, self.recodings, self.factors = {}, defaultdict(dict), {}
        self.of_cases, self.kept, self.shares, self.separators = [], {}, [], {}
        for sentence in self.paper.paragraphs["1. Read the records"]:
            self.learn(sentence)
        self.views = []
        for text in self.paper.paragraphs["2. Add up the points of each finding"][1:]:
            if line := re.fullmatch(r"([-+]\d+) (.*)", text):
                self.views[-1]["lines"].append((int(line[1]), line[2]))
            else:
                self.views.append(self.view(text))
        self.never_empty = []
        for text in self.paper.paragraphs["Cases that the total does not settle"]:
            if found := re.fullmatch(r"A case is in doubt if .* an empty cell in (.*)\.", text):
                self.never_empty = listed(found[1])

    def learn(self, sentence):
        def says(pattern):
            return re.fullmatch(rf"(?:{pattern})\.", sentence)

        if found := says("A cell is empty if it is blank, or if it is (.*)"):
            self.markers[None] = quoted(found[1])
        elif found := says("But a cell of (.*) is empty only if it is blank(.*)"):
            self.markers |= dict.fromkeys(listed(found[1]), quoted(found[2]))
        elif found := says("From the case's row in .*?, take (.*)"):
            self.of_cases = listed(found[1])
        elif found := says("In (.*), first read (.*)"):
            for entry in found[2].split("; "):
                codes, meaning = entry.split(" as ")
                self.recodings[found[1]] |= dict.fromkeys(quoted(codes), *quoted(meaning))
        elif found := says("Multiply (.*) by (.*) before you test it"):
            self.factors[found[1]] = Decimal(found[2])
        elif found := says("Leave out every row whose (.*) is not (.*)"):
            self.kept[found[1]] = quoted(found[2])
        elif found := says("(.*) is tested as a share of 1: 12% is 0.12"):
            self.shares.append(found[1])
        elif found := says('(.*) is a list, with "(.*)" between its items.*'):
            self.separators[found[1]] = re.escape(found[2])
        else:
            assert says(
                "In a name or a code, ignore letter case, spacing, leading zeros and punctuation, "
                "but not a sign or a mark in a number: .*"
                '|.* is on a 24-hour clock, .*|.* "has" a word if that whole word stands .*'
            ), sentence

    def view(self, text):
        source = r"(?:Each row of (\S+) with the case's (.*) is a|The case's own row is one)"
        found = re.search(source + r" finding if (?:any of )?(.*) is filled in\.", text)
        rows = defaultdict(list)
        for row in self.rows_of(found[1]) if found[1] else []:
            rows[row[found[2]]].append(row)
        return {"rows": rows, "id": found[2], "filled": listed(found[3]), "lines": []}

    def rows_of(self, name):
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for column, values in self.kept.items():
            rows = [row for row in rows if column not in row or is_among(row[column], values)]
        return rows

    def cell(self, row, column):
        text = row[column].strip()
        for code, meaning in self.recodings[column].items():
            if is_among(text, [code]):
                text = meaning
                break
        markers = self.markers.get(column, self.markers[None])
        return "" if text.lower() in map(str.lower, markers) else text

    def number(self, row, column):
        number = Decimal(self.cell(row, column).removesuffix("%"))
        return number * self.factors.get(column, 1) / (100 if column in self.shares else 1)

    def passes(self, row, words):
        if words == "Every finding":
            return True
        column, verb, test = re.fullmatch("(.*?) (is|has) (.*)", words).groups()
        cell = self.cell(row, column)
        if test == "empty" or not cell:
            return test == "empty" and not cell
        if verb == "has":
            parts = re.split(self.separators.get(column, r"\W+"), cell)
            return any(is_among(part, quoted(test)) for part in parts)
        if found := re.fullmatch(r"under (\S+)|(\S+) or more", test):
            return (self.number(row, column) < Decimal(found[1] or found[2])) == bool(found[1])
        if found := re.fullmatch(r"before (\S+)|(\S+) or later", test):
            return (minutes(cell) < minutes(found[1] or found[2])) == bool(found[1])
        return is_among(cell, quoted(test))

    def findings(self, case):
        """Each finding's cells, and the lines of its view."""
        borrowed = {column: case[column] for column in self.of_cases if column in case}
        for view in self.views:
            for row in view["rows"][case[view["id"]]] if view["id"] else [case]:
                if any(self.cell(row, column) for column in view["filled"]):
                    yield case | row | borrowed, view

    def look_up(self, heading, total):
        headings, *rows = (row for row in self.paper.rows[heading] if len(row) > 1)
        (row,) = (row for row in rows if row != headings and covers(row[0], total))
        return dict(zip(headings[1:], row[1:], strict=True))

    def is_flagged(self, total, rows):
        """By the sentences, which must agree with the table."""
        rule = r"(?:Where (.*?) is (.*), f|F)lag a case (?:whatever|if its .* is (\S+) or more).*"
        texts = self.paper.paragraphs["3. Look up the highest total"]
        rules = [found.groups() for text in texts if (found := re.fullmatch(rule, text))]
        *named, (column, _, of_others) = rules
        cells = {self.cell(row, column) for row in rows} - {""} if column else set()
        least_totals = [
            next((least for _, values, least in named if is_among(cell, quoted(values))), of_others)
            for cell in cells or {""}
        ]
        return any(least is None or total >= int(least) for least in least_totals)

    def grade(self, case):
        """What the sheet gives for a row of the table of cases; None if it has no finding."""
        findings = list(self.findings(case))
        if not findings:
            return None
        total = max(
            sum(points for points, words in view["lines"] if self.passes(row, words))
            for row, view in findings
        )
        rows = [row for row, _ in findings]
        flagged = self.is_flagged(total, rows)
        cells = self.look_up("3. Look up the highest total", total)
        assert cells["Flag"].startswith(("yes" if flagged else "no", "by "))
        is_in_doubt = any(
            not self.cell(row, column)
            for row in rows
            for column in self.never_empty
            if column in row
        )
        chances = self.look_up("The chance of each grade", total)
        return (
            cells
            | chances
            | {"points": total, "Flag": flagged or is_in_doubt, "doubt": is_in_doubt}
        )
