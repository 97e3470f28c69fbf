"""The rules for the source that import-linter and ruff cannot see."""

import ast
import re
from functools import cache

from molcore_schemas._problems import MEANINGS
from support import ROOT

SOURCES = [
    path
    for folder in ("molcore", "schemas", "plugins", "flows")
    for path in (ROOT / folder).rglob("*.py")
]


def package_of(path):
    return next(part for part in path.relative_to(ROOT).parts if part.startswith("molcore"))


@cache
def parsed(path):
    return ast.parse(path.read_text("utf-8"))


def nodes(kind):
    for path in SOURCES:
        for node in ast.walk(parsed(path)):
            if isinstance(node, kind):
                yield path, node


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_no_package_imports_a_private_name_of_another():
    assert not [
        (path.name, alias.name)
        for path, node in nodes(ast.ImportFrom)
        for alias in node.names
        if node.module.startswith("molcore") and node.module.split(".")[0] != package_of(path)
        if is_private(alias.name)
    ]


def test_flows_and_plugins_read_no_private_attribute_but_their_own():
    assert not [
        (path.name, ast.unparse(node))
        for path, node in nodes(ast.Attribute)
        if package_of(path) in ("molcore_flows", "molcore_plugins") and is_private(node.attr)
        if not re.search(rf"(def |self\.|os\.| ){node.attr}\b", path.read_text("utf-8"))
    ]


def test_every_code_has_a_meaning():
    places = {"warn": 0, "Doubt": 0, "failure": 0, "Notice": 1}
    given = [
        value
        for _, call in nodes(ast.Call)
        for place in [places.get(ast.unparse(call.func), len(call.args))]
        for value in call.args[place : place + 1]
        + [k.value for k in call.keywords if k.arg == "code"]
    ]
    assert not {value.value for value in given if isinstance(value, ast.Constant)} - set(MEANINGS)


def test_no_list_or_text_is_multiplied_by_a_condition():
    def is_sequence(node):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        return is_text or isinstance(node, ast.List | ast.Tuple | ast.JoinedStr)

    def is_condition(node):
        is_bool = isinstance(node, ast.Call) and ast.unparse(node.func) in ("bool", "any", "all")
        return is_bool or isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp)

    assert not [
        (path.name, ast.unparse(node))
        for path, node in nodes(ast.BinOp)
        if isinstance(node.op, ast.Mult) and is_sequence(node.left) and is_condition(node.right)
    ]


def test_no_flow_tests_a_models_class():
    assert not [
        (path.name, ast.unparse(node))
        for path, node in nodes(ast.Call)
        if package_of(path) == "molcore_flows" and ast.unparse(node.func) == "isinstance"
        if any(word in ast.unparse(node.args[1]) for word in ("MOL", "FlatModel", "Deciding"))
    ]
