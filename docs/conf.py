"""Settings of the Sphinx site."""

from importlib import metadata

project = "waum-sklearn"
author = "The waum-sklearn developers"
copyright = author
release = metadata.version(project)

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
default_role = "literal"

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme_options = {
    "description": "Labels from a crowd, and the tasks too ambiguous to train on",
    "page_width": "1150px",
}
