"""Sphinx settings."""

import skmil

project = "skmil"
version = release = skmil.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,_SetOutputMixin,tuple",
}
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "subsection_order": ["../examples/tasks", "../examples/paper"],
    "download_all_examples": False,
    "write_computation_times": False,
}


def skip_metadata_requests(app, what, name, obj, skip, options):
    """Leave out scikit-learn's generated methods, whose links lead to its manual."""
    return skip or name.endswith("_request") or name == "get_metadata_routing"


def setup(app):
    """Register the filter."""
    app.connect("autodoc-skip-member", skip_metadata_requests)
