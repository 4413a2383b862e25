"""Where several stored rows have a clip's values, which one is used."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ttsray.core.tables import Cells, with_columns
from ttsray.plan.inventory import KnownShard
from ttsray.plan.spec import Spec


def has_column(spec: Spec, section: str) -> str:
    """A section's name is the user's text, so queries go by its number."""
    return f"has_{spec.computed_in_order.index(section)}"


class Preference:
    """Numbers all stored rows, the best shard's first. That number is a row's ``rank``, and the least is used."""

    def __init__(self, shards: Sequence[KnownShard], lost: Collection[int], spec: Spec) -> None:
        missing = [spec.missing(known.fingerprints) for known in shards]
        is_complete = [known.can_stay and spec.matches(known.fingerprints) for known in shards]
        by_models = set(spec.made_by_models(spec.fingerprints)).intersection(spec.by_content)
        flags = {
            "is_complete": is_complete,  # it has the recipe's very columns, and could be published
            "has_model_values": [bool(by_models - lacks) for lacks in missing],
            "is_published": [known.place == "published" for known in shards],
            "in_attic": [known.place == "attic" for known in shards],
        }
        for section in spec.computed:
            flags[has_column(spec, section)] = [section not in lacks for lacks in missing]
        self._flags = {name: np.array(values, bool) for name, values in flags.items()}
        self._is_sound = ~np.isin(np.arange(len(shards)), list(lost))

        def order(number: int) -> tuple[bool, int, bool, int]:
            known = shards[number]
            # Of equals, a larger one may be the others merged.
            return not is_complete[number], len(missing[number]), known.place != "published", -known.shard.rows

        self._best_first = np.array(sorted(range(len(shards)), key=order), np.int32)
        rows = np.array([shards[number].shard.rows for number in self._best_first], np.int64)
        self._starts = np.cumsum(rows) - rows
        self._start_of_shard = self._starts[np.argsort(self._best_first)]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"rank": pa.int64()} | dict.fromkeys(self._flags, pa.bool_()))

    @property
    def any_sound(self) -> bool:
        return bool(self._is_sound.any())

    @property
    def any_model_values(self) -> bool:
        return bool((self._is_sound & self._flags["has_model_values"]).any())

    def ranked(self, keys: pa.Table) -> pa.Table:
        """The keys of sound shards, with the columns of ``schema``."""
        keys = keys.filter(self._is_sound[keys["shard"].to_numpy()])
        shards = keys["shard"].to_numpy()
        flags = {name: pa.array(values[shards]) for name, values in self._flags.items()}
        return with_columns(keys, rank=pa.array(self._start_of_shard[shards] + keys["row"].to_numpy()), **flags)

    def locate(self, ranks: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The shard and the row of each rank. A null gives the shard -1."""
        numbers = ranks.fill_null(-1).to_numpy(zero_copy_only=False)
        found = numbers >= 0
        places = np.searchsorted(self._starts, numbers[found], side="right") - 1
        shards, rows = np.full(len(numbers), -1, np.int32), np.zeros(len(numbers), np.int32)
        shards[found] = self._best_first[places]
        rows[found] = numbers[found] - self._starts[places]
        return shards, rows
