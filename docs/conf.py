"""Sphinx's settings. Build with: sphinx-build -W docs build/docs"""

from importlib.metadata import version as installed_version

from sphinx.application import Sphinx

project = "rforest"
author = copyright = "The rforest developers"
release = installed_version("rforest")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_ivar = True
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True, "inherited-members": True}


def is_scikit_learns(app: Sphinx, what: str, name: str, member: object, *_: object) -> bool | None:
    """Leave out what is inherited unchanged, such as `get_params`, which scikit-learn documents."""
    owner = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return owner.startswith("sklearn") or None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", is_scikit_learns)
