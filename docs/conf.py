"""The docs site: `sphinx-build -W docs build/site`."""

from torchsal import __version__

project, release = "torchsal", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
default_role = "literal"
myst_heading_anchors = 3
myst_fence_as_directive = ["math"]
smartquotes = False
autodoc_default_options = {"members": True, "exclude-members": "forward, transform, make_params"}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
