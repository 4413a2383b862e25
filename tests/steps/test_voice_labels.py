"""Labels for voices across recordings."""

import random

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from ttsray.steps.speaker.clustering import group, in_order, unit
from ttsray.steps.speaker.history import History, RecordingVoice


def voice(person, take, folder="/show"):
    """Two takes of a person have a mean cosine of 0.78, and two people about 0.45."""
    shared, own, chance = (unit(np.random.default_rng(s).normal(size=256)) for s in (0, [1, person], [2, person, take]))
    return RecordingVoice(folder, (0.67 * shared + 0.575 * own + 0.1 * chance).astype(np.float16), 100.0 - person)


@pytest.mark.parametrize("least_likeness", [0.2, 0.6, 0.9])
def test_groups_are_those_of_scipy_with_which_stored_datasets_were_cut(least_likeness):
    means = unit(np.random.default_rng(0).normal(size=(150, 5)))
    means[-10:] = means[0]
    expected = fcluster(linkage(means, "average", "cosine"), 1 - least_likeness, "distance")
    assert group(means, np.ones(len(means)), least_likeness).tolist() == in_order(expected).tolist()


def test_labels_keep_their_history():
    history, people = History([]), {}
    for take, cast in enumerate([[3, 4], [1, 4, 1], [2, 3], [1, 2, 3, 4]]):
        voices = [voice(person, 10 * take + number) for number, person in enumerate(cast)]
        history.update(voices, {})
        history = History.from_bytes(history.to_bytes())
        for person, one in zip(cast, voices, strict=True):
            assert people.setdefault(person, history.names()[one.key]) == history.names()[one.key]
    assert people == {3: "show_1", 4: "show_2", 1: "show_3", 2: "show_4"}


def test_a_voice_keeps_its_label_in_another_folder_and_many_voices_stay_apart():
    voices = [voice(person, take, f"/book{person}{take}") for person in range(60) for take in range(2)]
    history = History([])
    history.update(voices, {})
    names = [history.names()[one.key] for one in voices]
    assert names[::2] == names[1::2] and len(set(names)) == 60


@pytest.mark.parametrize("folder", ["/show", "/other"])
@pytest.mark.parametrize(("likeness", "labels"), [(0.645, 2), (0.665, 1)], ids=["two women", "two languages"])
def test_like_voices_over_the_telephone(folder, likeness, labels):
    first, second = np.linalg.cholesky([[0.78, likeness], [likeness, 0.78]])
    history = History([])
    history.update([RecordingVoice("/show", first, 60.0), RecordingVoice(folder, second, 60.0)], {})
    assert len(history.labels) == labels


def names_of(history, voices):
    return [history.names()[one.key] for one in voices]


def test_a_fixed_count_regroups_and_keeps_the_names_that_it_can():
    voices, history = [voice(person, take) for person in (1, 2, 3) for take in range(3)], History([])
    history.update(voices, {})
    before = history.names()
    history.update(voices, {"": 3})
    assert history.names() == before
    history.update(voices, {"": 1})
    assert len(set(history.names().values())) == 1 and set(history.names().values()) < set(before.values())
    history.update(voices, {})
    assert history.names() == before


def test_a_remembered_count_gives_a_seventh_person_a_seventh_label():
    six, history = [voice(person, take) for person in range(6) for take in range(2)], History([])
    history.update(six, {"": 6})
    before, history = names_of(history, six), History.from_bytes(history.to_bytes())
    seventh, known = voice(6, 0), voice(2, 9)
    history.update([*six, seventh, known], {"": 6})
    assert names_of(history, six) == before
    assert names_of(history, [seventh, known]) == ["show_7", before[4]]


def test_like_voices_that_a_count_parted_stay_apart_in_later_recordings():
    def call(take):
        own, other = (voice(person, take).mean for person in (1, 2))
        return [RecordingVoice("/calls", mean, 60.0) for mean in (0.7 * own + 0.3 * other, 0.3 * own + 0.7 * other)]

    history = History([])
    history.update(call(0), {"": 2})
    history.update(call(1), {"": 2})
    assert names_of(history, call(1)) == names_of(history, call(0)) == ["calls_1", "calls_2"]


def test_a_count_for_one_place_leaves_the_others_alone():
    others, history = [voice(person, 0) for person in (1, 2)], History([])
    counted = [voice(person, 1)._replace(place="ep2.wav") for person in (1, 3, 4)]
    history.update([*others, *counted], {})
    before = names_of(history, others)
    history.update([*others, *counted], {"ep2.wav": 2})
    assert names_of(history, others) == before
    assert len(set(names_of(history, counted))) == 2


@pytest.mark.parametrize("seed", range(20))
def test_a_label_never_passes_to_another_person(seed):
    """People come and go. A count is true when it is given, and is then remembered."""
    chance, history, owners, counts = random.Random(seed), History([]), {}, {}
    for _ in range(8):
        cast = chance.sample(range(8), chance.randint(1, 5))
        people = [(person, voice(person, chance.randrange(4))) for person in cast]
        counts = chance.choice([counts, counts, {}, {"": len(cast)}])
        history.update([one for _, one in people], counts)
        history = History.from_bytes(history.to_bytes())
        for person, one in people:
            assert owners.setdefault(history.names()[one.key], person) == person


def test_two_voices_of_one_recording_never_share_a_label():
    first, second = np.linalg.cholesky([[0.78, 0.68], [0.68, 0.78]])
    history = History([])
    monday = [RecordingVoice("/calls", mean, 60.0, recording="monday") for mean in (first, second)]
    friday = [RecordingVoice("/calls", 0.99 * mean, 50.0, recording="friday") for mean in (second, first)]
    history.update([*monday, *friday], {})
    assert names_of(history, [*monday, *friday]) == ["calls_1", "calls_2", "calls_2", "calls_1"]
