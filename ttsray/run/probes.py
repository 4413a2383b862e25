"""Decode the sound of corrected clips, to learn whether it is the sound that they were corrected for."""

import functools
import itertools
import math
import operator
import uuid
from collections.abc import Sequence

from ttsray.audio import sketch
from ttsray.audio.decode import AudioRef, decode, read_header
from ttsray.audio.measure import hash_of
from ttsray.core.batching import batched
from ttsray.core.errors import Rejection
from ttsray.core.rows import PASSING
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.plan.corrections.search import Probed, Question
from ttsray.recipes.graph import Graph
from ttsray.run.crashes import read_guarded
from ttsray.run.reading import as_stamped, sidecars
from ttsray.steps.segmenter import Cut, Segmenter, Sound
from ttsray.steps.segmenters.clips import LONGEST_CLIP_S
from ttsray.store.corrections.bindings import Target, TimeSpan

_FILES_PER_TASK = 200
_WORTH_RAY = 2000
_PROBE_S = 10


def probe(graph: Graph, tasks: Tasks, questions: Sequence[Question]) -> list[Probed | Rejection]:
    work = [(uuid.uuid4().hex, group) for group in batched(questions, _FILES_PER_TASK)]
    each = functools.partial(_probe_all, tasks.scratch, graph)
    return list(itertools.chain.from_iterable(tasks.map(each, work, spread=len(questions) > _WORTH_RAY)))


def _probe_all(scratch: Scratch, graph: Graph, work: tuple[str, Sequence[Question]]) -> list[Probed | Rejection]:
    name, questions = work

    def answer(number: int) -> Probed:
        question = questions[number]
        with as_stamped(question.ref.location, sidecars(graph), question.file_stamp):
            return _probe(graph, question)

    return read_guarded(scratch, f"probe-{name}", len(questions), answer, questions[0].ref.location)


def _probe(graph: Graph, question: Question) -> Probed:
    ref = question.ref
    length_s = read_header(ref).duration_s
    if question.anywhere:
        return Probed(length_s, _find_anywhere(ref, length_s, question.targets), question.targets)
    origin_s = ref.start_s or 0.0

    @functools.lru_cache(maxsize=1)
    def read(part: TimeSpan | None) -> Sound | None:
        try:
            if part is None:
                return Sound(*decode(ref)) if length_s <= LONGEST_CLIP_S else None
            cut = Cut(part.start_s - origin_s, part.duration_s)
            return graph.segmenter.part(Segmenter).read(ref._replace(channel=part.channel), cut).source
        except Rejection as rejection:
            if rejection.reason in PASSING:
                raise
            return None

    def described(target: Target, part: TimeSpan | None) -> Target:
        sound = read(part)
        audio_hash, sketched = (hash_of(*sound), sketch.sketch(*sound)) if sound else (None, b"")
        return target._replace(length_s=length_s, probe=part, audio_hash=audio_hash, sketch=sketched)

    middle = TimeSpan(origin_s + max(length_s - _PROBE_S, 0) / 2, min(length_s, _PROBE_S), ref.channel)
    likenesses: list[sketch.Likeness] = []
    targets = []
    for target in question.targets:
        sound = read(target.probe) if target.audio_hash else None
        if sound and hash_of(*sound) == target.audio_hash:
            likenesses.append("same")
        else:
            likenesses.append(sketch.compare(target.sketch, *sound) if sound and target.sketch else "other")
        targets.append(described(target, (target.cut or target.probe or middle) if graph.splits else None))
    return Probed(length_s, likenesses, targets)


def _find_anywhere(ref: AudioRef, length_s: float, targets: Sequence[Target]) -> list[sketch.Likeness]:
    sketches = [target.sketch or b"" for target in targets]
    is_found = [False] * len(sketches)
    _, rate = decode(ref, 0, 1)
    step_s = sketch.SEARCHED_S - sketch.SOUGHT_S
    for start_s in range(0, max(math.ceil(length_s) - sketch.SOUGHT_S, 1), step_s):
        samples, _ = decode(ref, start_s * rate, sketch.SEARCHED_S * rate)
        is_found = list(map(operator.or_, is_found, sketch.find(sketches, samples, rate)))
    return ["shifted" if found else "other" for found in is_found]
