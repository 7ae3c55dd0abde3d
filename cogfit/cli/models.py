"""`cogfit models`."""

import inspect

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
        for key, function in cogfit.catalog.MODELS.items():
            print(f"{key:<22}{(inspect.getdoc(function) or '').splitlines()[0]}")
        return
    model = load_model(name, option)
    if ".py" not in name:
        function = built_in("model", name, cogfit.catalog.MODELS)
        defaults = ", ".join(f"{key}={item.default}" for key, item in inspect.signature(function).parameters.items())
        print((inspect.getdoc(function) or "").replace("Args:", f"Options ({defaults})"), end="\n\n")
    print(model.describe())
