"""How Sphinx builds the manual: sphinx-build -W docs site"""

import os

import matplotlib.font_manager  # noqa: F401  Builds its cache now, or an example would warn of it.

os.environ.pop("MPLBACKEND", None)  # Figures reach the page only through Jupyter's own backend.

project = html_title = "mtlcvx"
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "sphinx-mathjax-offline",  # The site then needs no network to show its formulas.
]
exclude_patterns = ["notebooks/README.md", "**/.ipynb_checkpoints"]

html_theme = "furo"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
smartquotes = False  # An option such as "auto" must be copied with straight quotes.
copybutton_exclude = ".linenos, .gp, .go"

myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3

# Every example and notebook runs. An error or a warning in one fails the build.
nb_execution_mode = "cache"
nb_execution_in_temp = True
nb_execution_timeout = 300
nb_execution_show_tb = True
nb_output_stderr = "warn"
nb_merge_streams = True
nb_render_markdown_format = "myst"  # So that `Problem.describe` shows as mathematics.

default_role = "py:obj"
templates_path = ["_templates"]
autodoc_default_options = {
    "members": True,
    # Their text comes from scikit-learn, and links into its manual.
    "exclude-members": "get_metadata_routing, set_fit_request, set_score_request, "
    "set_split_request",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]  # It keeps the underscore of coef_.
napoleon_use_param = False  # Parameters that are described together are listed together.
napoleon_use_rtype = False
