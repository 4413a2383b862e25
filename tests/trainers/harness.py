"""What each trainer's module shares: the export's printed steps, and a record of what the trainer got and did."""

import functools
import json
import re
import runpy
import shlex
import sys
import textwrap
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

PRINTED, RESULT = Path("printed.txt"), Path("result.json")


def printed_under(heading):
    """The indented lines under the line that begins so."""
    (block,) = re.findall(rf"^{re.escape(heading)}.*\n((?:  .*\n)+)", PRINTED.read_text(), re.MULTILINE)
    return textwrap.dedent(block)


def printed_commands(program):
    """The arguments of each call of this program."""
    lines = map(str.strip, PRINTED.read_text().replace("\\\n", "").splitlines())
    return [shlex.split(line.removeprefix(program)) for line in lines if line.startswith(program)]


def run_module(name, arguments):
    """As ``python -m`` does, but in this process, which watches it."""
    sys.argv = [name, *map(str, arguments)]
    try:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if stop.code:
            raise


def after(owner, method):
    """Has the decorated function called with the object and the result of each call of this method."""
    original = getattr(owner, method)

    def decorate(observe):
        @functools.wraps(original)
        def observed(self, *arguments, **options):
            result = original(self, *arguments, **options)
            observe(self, result)
            return result

        setattr(owner, method, observed)

    return decorate


def byte_tokenizer(**special_tokens):
    """Stands in for a language model's. Like those, it spells any text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({char: number for number, char in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>", **special_tokens)


class Record:
    """Watches torch itself for losses and steps, so that it depends on no trainer's log."""

    def __init__(self):
        torch.manual_seed(0)
        self._clips, self._losses, self._steps = {}, [], 0
        after(torch.Tensor, "backward")(lambda loss, _: self._losses.append(loss.item()))
        register_optimizer_step_post_hook(self._count_step)

    def add_clip(self, key, text, duration_s):
        """``text`` is read back from the model's own tokens, where those are not phonemes."""
        self._clips[key] = text, duration_s

    def save(self):
        RESULT.write_text(json.dumps({"clips": [*self._clips.values()], "losses": self._losses, "steps": self._steps}))

    def _count_step(self, *_):
        self._steps += 1
