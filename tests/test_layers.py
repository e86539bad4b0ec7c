import ast
from importlib.util import resolve_name
from pathlib import Path

import codeformer_evidential

PACKAGE = Path(codeformer_evidential.__file__).parent
LAYERS = [
    *("cli", "demo", "experiments", "training", "evaluation", "batch", "retouch", "restore", "changes"),
    *("prints", "runtime", "risk", "faces", "models", "data", "media", "evidential", "core"),
]


def layers_imported_by(path):
    """Imports inside functions count too."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = ""
            if isinstance(node, ast.ImportFrom):
                start = resolve_name("." * node.level + (node.module or ""), package) + "."
            names = ((start + alias.name).split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == PACKAGE.name and name[1] != "__version__")


def test_the_layers_are_all_there_is():
    found = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert found - {"__init__", "__main__"} <= set(LAYERS)


def test_imports_point_down():
    edges = {
        (path.relative_to(PACKAGE).parts[0], imported, path.name)
        for path in PACKAGE.glob("*/**/*.py")
        for imported in layers_imported_by(path)
    }
    assert ("restore", "runtime") in {edge[:2] for edge in edges}
    assert [edge for edge in edges if LAYERS.index(edge[1]) < LAYERS.index(edge[0])] == []
    assert {imported for own, imported, _ in edges if own == "evidential"} == {"evidential"}
