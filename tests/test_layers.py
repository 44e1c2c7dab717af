"""Imports point one way, between folders and inside them, in Python and in Cython."""

import ast
import re
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from isolation import run
from samples import ESTIMATORS

from rforest import _sklearn

ROOT = Path(__file__).parents[1]

#: The parts of each package, highest first. A part imports only itself and lower layers. The
#: modules that lie directly in the package and are not named stand where "*" does.
LAYERS = {
    "rforest": [
        "* feature_selection impute inspection plot",
        "_cluster",
        "_tuning",
        "_estimators",
        "_export",
        "_persist",
        "_model",
        "_input",
        "_forest",
        "_core _sklearn",
    ],
    "rforest._forest": ["boost", "explain grow", "predict", "*"],
    "rforest._core": [
        "explain grow predict reduce",
        "encoding",
        "split",
        "search",
        "criterion",
        "tree",
        "data",
        "* base",
    ],
}
IMPORT = re.compile(
    r"^ *(?:from ([\w.]+) c?import (\([^)]*\)|.*)|c?import ([\w.]+))", flags=re.MULTILINE
)


def imports_of(package):
    """Return the full names of each module below `package` and of everything that it imports."""
    found = []
    for file in ROOT.joinpath(*package.split(".")).rglob("*"):
        # Stubs never run, and may name the records that higher layers pass to a kernel.
        if file.suffix not in (".py", ".pyx", ".pxd"):
            continue
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for origin, names, whole in IMPORT.findall(file.read_text("utf-8")):
            base = resolve_name(origin or whole, module.rpartition(".")[0])
            targets = [f"{base}.{name}" for name in re.findall(r"\w+", names)] or [base]
            found += [(module, target) for target in targets]
    assert found
    return found


def part_of(package, name):
    """Return the part of `package` that holds `name`, or "*" for a module that is not named."""
    part = name.removeprefix(f"{package}.").partition(".")[0]
    is_named = part in " ".join(LAYERS[package]).split()
    return part if is_named or ROOT.joinpath(*package.split("."), part).is_dir() else "*"


@pytest.mark.parametrize("package", LAYERS)
def test_no_part_imports_a_higher_one(package):
    depth = {part: i for i, layer in enumerate(LAYERS[package]) for part in layer.split()}
    inner = [pair for pair in imports_of(package) if pair[1].startswith(f"{package}.")]
    assert {part_of(package, module) for module, _ in imports_of(package)} >= set(depth) - {"*"}
    upward = [
        (module, target)
        for module, target in inner
        if depth[part_of(package, target)] < depth[part_of(package, module)]
    ]
    assert upward == []


def test_only_estimators_use_their_private_members():
    def private_attributes(file):
        nodes = ast.walk(ast.parse(file.read_text("utf-8")))
        return {
            node.attr
            for node in nodes
            if isinstance(node, ast.Attribute)
            and re.match("_[a-z]", node.attr)
            and not ast.unparse(node.value).startswith(("self", "cls"))
        }

    ours = {
        name
        for kind in ESTIMATORS
        for base in kind.__mro__
        if base.__module__.startswith("rforest")
        for name in vars(base)
    }
    outside = [file for file in (ROOT / "rforest").rglob("*.py") if "_estimators" not in file.parts]
    found = {file.name: private_attributes(file) & {*ours, "_holder"} for file in outside}
    # These belong to the scikit-learn models that this file makes.
    found["sklearn_model.py"] -= {"_preprocess_X", "_preprocessor", "_categorical_encoder"}
    assert {name: used for name, used in found.items() if used} == {}


def test_one_module_names_what_is_private_to_scikit_learn():
    private = [pair for pair in imports_of("rforest") if re.match(r"sklearn\b.*\._", pair[1])]
    assert private == []


@pytest.mark.slow
def test_models_load_and_predict_without_scikit_learns_private_names():
    script = f"""
import importlib, pathlib, sklearn.ensemble, sklearn.calibration, sklearn.compose
import sklearn.feature_selection
for module, names in {_sklearn._MODULES}.items():
    for name in names:
        delattr(importlib.import_module(module), name)
import rforest, stored_models
for file in pathlib.Path(stored_models.__file__).parent.glob("stored/*/*.rforest"):
    print(len(stored_models.predictions(rforest.load(file))) > 0)
"""
    printed = run([sys.executable, "-c", script], cwd=ROOT / "tests").split()
    assert printed == ["True"] * len(list(ROOT.glob("tests/stored/*/*.rforest")))


@pytest.mark.parametrize(
    ("package", "libraries"),
    [("rforest._core", {"scipy", "sklearn"}), ("rforest._forest", {"sklearn"})],
)
def test_the_lowest_layers_do_without(package, libraries):
    assert [pair for pair in imports_of(package) if pair[1].split(".")[0] in libraries] == []
