"""The libraries that a script can import, and what it is told when one is missing."""

from functools import cache
from importlib.util import find_spec

_ALWAYS = {name: name for name in ("pandas", "numpy", "duckdb", "openpyxl", "PIL")}
_DOCUMENTS = {
    "matplotlib": "matplotlib",
    "docx": "docx (python-docx)",
    "pptx": "pptx (python-pptx)",
    "reportlab": "reportlab",
    "pypdf": "pypdf",
    "pdfplumber": "pdfplumber",
}
"""Those of the `documents` extra, by the name that they are imported by."""
_PACKAGES = {
    "cv2": "opencv-python-headless",
    "fitz": "pymupdf",
    "fpdf": "fpdf2",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}


@cache
def libraries() -> tuple[str, ...]:
    return tuple(words for module, words in (_ALWAYS | _DOCUMENTS).items() if find_spec(module))


def way_to_get(module: str) -> str:
    name = module.partition(".")[0]
    if not name.isidentifier() or find_spec(name):
        return "That part of the library does not exist. Check its name."
    package = _PACKAGES.get(name, name)
    way = f"run again with --package {package}, or list it under the goal's packages"
    if name in _DOCUMENTS:
        way = "run pip install 'goal-runner[documents]'"
    return (
        f"Scripts have {', '.join(libraries())}. read_text(path) reads documents; "
        f"ask(question, choices) judges. If only {name} will do, give up, and tell the user to "
        f"{way}."
    )
