from typing import Annotated

import typer


def recipes(name: Annotated[str | None, typer.Argument(metavar="NAME", help="The recipe to print.")] = None) -> None:
    """List the built-in recipes, or print one as YAML to edit. A recipe says what prepare computes."""
    from ttsray.core.errors import UsageError
    from ttsray.recipes.load import packaged_recipes

    packaged = packaged_recipes()
    if name is None:
        width = max(map(len, packaged))
        for title, text in packaged.items():
            print(f"{title:<{width}}  {text.splitlines()[0].removeprefix('# ')}")
    elif name.lower() in packaged:
        print(packaged[name.lower()], end="")
    else:
        raise UsageError(f"There is no recipe {name}. Choose one of: {', '.join(packaged)}.")
