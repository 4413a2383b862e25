from typing import Annotated, Any

import typer

_LOADING = """\
from ttsray.train import SpeechDataset, SpeechLoader
data = SpeechDataset({out!r})
loader = SpeechLoader(data, max_tokens=1200)"""


def demo(out: Annotated[str, typer.Argument(metavar="OUT", help="Where the dataset goes.")] = "ttsray-demo") -> None:
    """Start here: prepare a small built-in corpus, and load training batches from it. It downloads models."""
    import itertools
    import textwrap
    from pathlib import Path

    import ttsray

    manifest = Path(ttsray.__file__).with_name("sample") / "metadata.csv"
    print(f"ttsray prepare {manifest} --recipe units --out {out}\n", flush=True)
    print(ttsray.prepare(manifest, out, "units"))

    code = _LOADING.format(out=out)
    print(f"\nA trainer reads it with these three lines:\n\n{textwrap.indent(code, '    ')}\n")
    names: dict[str, Any] = {}
    exec(code, names)  # so that what is shown is what runs
    shown = [column for column in names["data"].info.columns if column.role in ("value", "voice")]
    length = next(column.name for column in shown if column.is_length)
    for batch in itertools.islice(names["loader"], 3):
        shapes = (f"{column.name} {list(batch[column.name].shape)}" for column in shown)
        padding = 1 - batch[f"{length}_mask"].float().mean()
        print(f"{'  '.join(shapes)}  padding {padding:.0%}")
