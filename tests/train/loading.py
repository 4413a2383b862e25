"""Several ranks' loaders in one process."""

import itertools
import json

from ttsray.train import SpeechLoader


class Numbers:
    """A dataset whose items are their indices."""

    collate = staticmethod(list)

    def __init__(self, lengths):
        self.lengths = lengths

    def __len__(self):
        return len(self.lengths)

    def __getitem__(self, index):
        return index


def make_loaders(data, ranks, state=None, **options):
    loaders = [SpeechLoader(data, num_replicas=ranks, rank=rank, **options) for rank in range(ranks)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def take_steps(loaders, count=None):
    """A step is a tuple of one batch per rank. Without a count, the pass is finished."""
    return list(itertools.islice(zip(*loaders, strict=True), count))
