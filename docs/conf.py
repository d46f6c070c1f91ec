"""Settings for the site that `make docs` builds. Neither the build nor the site needs a network."""

import re
from pathlib import Path

from sphinx.application import Sphinx

import biaslab

project = "biaslab"
release = biaslab.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
# The .myst files exist only for the site, while the .md pages also read well on a git host.
source_suffix = {".md": "markdown", ".myst": "markdown", ".rst": "restructuredtext"}
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only, since quotes in docstrings are often code

# Docstrings put names in single backticks, and explain types in words.
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "biaslab"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
html_copy_source = False


def include_from_root(app: Sphinx, page: str, source: list[str]) -> None:
    """Replace {{ FILE.md }} by that file from the repository's root, with links that work here."""

    def included(found: re.Match[str]) -> str:
        path = Path(app.srcdir).parent / found[1]
        app.env.note_dependency(path)
        text = path.read_text(encoding="utf-8")
        return text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.myst")

    source[0] = re.sub(r"^\{\{ (\w+\.md) }}$", included, source[0], flags=re.M)


def setup(app: Sphinx) -> None:
    app.connect("source-read", include_from_root)
