"""The site. From the project's root: `sphinx-build -W -c docs . site`.

The root is the source folder, so that a link to the README or to a notebook is the same here as in the repository.
"""

import gpuperm
from gpuperm.docstrings import REFERENCES

project = "gpuperm"
release = gpuperm.__version__
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
autodoc_typehints = "none"
napoleon_use_rtype = False
nb_execution_mode = "off"  # they are stored with their output, and CI runs them
myst_heading_anchors = 3
myst_enable_extensions = ["substitution"]
myst_substitutions = {"references": "\n".join(f"- {text}" for text in sorted(REFERENCES.values()))}
