"""`cogfit models`."""

import ast
import inspect
from pathlib import Path

import cogfit
from cogfit.cli.arguments import Repeated
from cogfit.cli.loading import built_in, load_model


def models(name: str | None = None, /, *, option: Repeated = ()) -> None:
    """List the built-in models, or describe one model.

    Args:
        name: A built-in model, or file.py:name.
        option: One of the model's options, as name=value.
    """
    if name is None:
        docstrings = _docstrings()
        for key in cogfit.catalog.MODELS:
            print(f"{key:<22}{docstrings[key.replace('-', '_')].splitlines()[0]}")
        return
    model = load_model(name, option)
    if ".py" not in name:
        function = built_in("model", name, cogfit.catalog.MODELS)
        defaults = ", ".join(f"{key}={item.default}" for key, item in inspect.signature(function).parameters.items())
        about = (inspect.getdoc(function) or "").partition("\n\nReturns:")[0]
        print(about.replace("Args:", f"Options ({defaults})"), end="\n\n")
    print(model.describe())


def _docstrings() -> dict[str, str]:
    """Those of the catalog's functions, read from its source, since importing every model would take seconds."""
    found = {}
    for path in Path(cogfit.catalog.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.FunctionDef) and node.returns and ast.unparse(node.returns) == "cogfit.Model":
                found[node.name] = ast.get_docstring(node) or ""
    return found
