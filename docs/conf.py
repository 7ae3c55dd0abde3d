"""Sphinx's settings, for the manual as a site."""

from cogfit import __version__

project, release = "cogfit", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
default_role = "code"
myst_heading_anchors = 3
napoleon_use_ivar = True
# A class shows what it inherits from cogfit's own base classes, and nothing from these.
autodoc_default_options = {"inherited-members": "BaseException, Distribution, str, tuple"}
autodoc_member_order, autodoc_typehints = "bysource", "none"
