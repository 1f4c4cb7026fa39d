"""Sphinx's settings for the manual, which `make docs` builds into site/."""

import logging
import sys
from importlib.metadata import version as installed
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "reference"))
logging.getLogger("alembic").setLevel(logging.WARNING)  # the theme turns on every library's log

project = "tuner"
release = installed("svm-tuner")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generate"]
highlight_language = "text"
smartquotes = False  # which would turn an option's two hyphens into a dash

# So that a page has the same links and pictures here as in the repository.
myst_heading_anchors = 4
myst_enable_extensions = ["deflist", "html_image"]

default_role = "literal"  # a docstring's `name` is code, as in Markdown
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"tuner {release}"
html_show_copyright = False
html_copy_source = False
