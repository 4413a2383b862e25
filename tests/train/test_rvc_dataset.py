import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

from tests.datasets import write_dataset
from tests.rvc_datasets import random_clips, write_rvc_dataset
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler, DistributedBucketSampler
from ttsray.train.rvc.dataset import RVCCollator, RVCDataset
from ttsray.train.rvc.spectrogram import spectrogram

FRAMES = [298, 74, 368, 122, 398, 248, 368]
VARIANTS = pytest.mark.parametrize(("pitch", "energy"), [(True, True), (True, False), (False, True), (False, False)])

pytestmark = pytest.mark.usefixtures("own_cache")


def write_filelist(folder, clips, suffix=".wav", subtype="FLOAT"):
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, clip in enumerate(clips):
        paths = [folder / f"{index}{suffix}", *(folder / f"{index}_{name}.npy" for name in list(clip)[1:])]
        soundfile.write(paths[0], clip["waveform"], 40000, subtype)
        for path, array in zip(paths[1:], list(clip.values())[1:], strict=True):
            np.save(path, array)
        rows.append("|".join([*map(str, paths), str(int(index >= 4))]))
    (folder / "filelist.txt").write_text("\n".join(rows))
    return folder / "filelist.txt"


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours, torch.as_tensor(theirs), rtol=0, atol=0)


@VARIANTS
def test_items_from_both_kinds_of_source(tmp_path, pitch, energy):
    clips = random_clips(pitch=pitch, energy=energy)
    write_rvc_dataset(tmp_path / "out", clips)
    write_rvc_dataset(tmp_path / "full", full := random_clips())
    for data, rows in [
        (RVCDataset(tmp_path / "out"), clips),
        (RVCDataset(write_filelist(tmp_path / "experiment", clips)), clips),
        (RVCDataset(tmp_path / "full", pitch=pitch, energy=energy), full),
    ]:
        assert data.lengths.tolist() == FRAMES
        for index, (item, clip, frames) in enumerate(zip(data, rows, FRAMES, strict=True)):
            expected = [
                spectrogram(clip["waveform"], 40000)[:, :frames],
                clip["waveform"][None, : frames * 400],
                clip["content"][np.arange(frames) // 2],
                *([clip["pitch_coarse"][:frames].astype(np.int64), clip["pitch_hz"][:frames]] if pitch else []),
                np.array([index >= 4], np.int64),
                *([clip["energy"][:frames]] if energy else []),
            ]
            assert_same(item, expected)


@VARIANTS
def test_a_batch_is_sorted_and_padded(tmp_path, pitch, energy):
    data = RVCDataset(write_filelist(tmp_path, random_clips(pitch=pitch, energy=energy)))
    items = [data[index] for index in (1, 4, 0)]
    *batch, ids = RVCCollator(return_ids=True)(items)
    assert_same(data.collate(items), batch)
    assert ids.tolist() == [1, 2, 0]

    def padded(field, shape, axis=0):
        result = torch.zeros(3, *shape, dtype=items[0][field].dtype)
        for row, index in enumerate(ids):
            result[row].narrow(axis, 0, items[index][field].shape[axis]).copy_(items[index][field])
        return result

    frames = torch.tensor([398, 298, 74])
    expected = [padded(2, (398, 32)), frames, *([padded(3, (398,)), padded(4, (398,))] if pitch else [])]
    expected += [padded(0, (1025, 398), 1), frames, padded(1, (1, 159_200), 1), frames * 400, torch.tensor([1, 0, 0])]
    assert_same(batch, [*expected, *([padded(-1, (398,))] if energy else [])])


def test_both_samplers_and_workers(tmp_path):
    write_rvc_dataset(tmp_path / "out", random_clips())
    for source in (tmp_path / "out", write_filelist(tmp_path / "experiment", random_clips())):
        data = pickle.loads(pickle.dumps(RVCDataset(source)))
        seen = []
        for rank in range(2):
            sampler = BucketSampler(data.lengths, max_tokens=800, num_replicas=2, rank=rank)
            for batch in DataLoader(data, batch_sampler=sampler, collate_fn=data.collate, num_workers=rank):
                seen += batch[1].tolist()
        assert sorted(seen) == sorted(FRAMES)
        sampler = DistributedBucketSampler(data, 1, [50, 300, 900], num_replicas=1, rank=0)
        loader = DataLoader(data, batch_sampler=sampler, collate_fn=data.collate)
        assert sorted(int(batch[5]) for batch in loader) == sorted(FRAMES)


def test_selection_needs_a_prepared_dataset(tmp_path):
    write_rvc_dataset(tmp_path / "out", random_clips())
    assert RVCDataset(tmp_path / "out", where="speaker=ben").lengths.tolist() == FRAMES[4:]
    with pytest.raises(UsageError, match="prepared dataset"):
        RVCDataset(write_filelist(tmp_path / "experiment", random_clips()), split="train")


def test_wrong_sources_and_arguments(tmp_path):
    write_rvc_dataset(tmp_path / "out", random_clips(energy=False))
    write_dataset(tmp_path / "tokens", pa.table({"id": ["a"], "duration_s": [1.0]}))
    (tmp_path / "empty.txt").write_text("\n")
    for source, arguments, message in [
        ("out", {"energy": True}, "has no energy"),
        ("out", {"sample_rate": 48000}, "40000 Hz, not 48000 Hz"),
        ("tokens", {}, "--recipe rvc"),
        ("nothing", {}, "neither"),
        ("empty.txt", {}, "no rows"),
    ]:
        with pytest.raises(UsageError, match=message):
            RVCDataset(tmp_path / source, **arguments)
    with pytest.raises(UsageError, match="same choice"):
        RVCCollator()([RVCDataset(tmp_path / "out")[0], RVCDataset(tmp_path / "out", pitch=False)[0]])


@pytest.mark.parametrize(("suffix", "subtype"), [(".flac", "PCM_16"), (".WAV", "PCM_16"), (".wav", "FLOAT")])
def test_any_audio_format_has_true_lengths_and_nothing_is_written(tmp_path, suffix, subtype):
    clips = random_clips()
    path = write_filelist(tmp_path / "my.wavs", clips, suffix, subtype)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    data = RVCDataset(path.parent)
    assert data.lengths.tolist() == [item[0].shape[1] for item in data] == FRAMES
    np.testing.assert_allclose(data[0][1][0], clips[0]["waveform"][:119_200], atol=1e-4)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_matching_frame_counts_keep_the_spare_samples_and_long_clips_warn(tmp_path):
    clips = [
        {"waveform": np.zeros(40_123, np.float32), "content": np.zeros((50, 8))},
        {"waveform": np.zeros(480_000, np.float32), "content": np.zeros((599, 8))},
    ]
    with pytest.warns(UserWarning, match="cut to 900 frames.*line 2"):
        data = RVCDataset(write_filelist(tmp_path, clips))
    assert data.lengths.tolist() == [100, 900]
    assert [(wav.shape[1], len(phone), phone.dtype) for _, wav, phone, _ in data] == [
        (40_123, 100, torch.float32),
        (360_000, 900, torch.float32),
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text, root: ("\n" + text.replace("\n", "\r\n\r\n") + "\r\n|||||\r\n").encode("utf-8-sig"),
        lambda text, root: text.replace("|", " | ").encode("utf-16"),
        lambda text, root: "\n".join(f'"{row}"|'.replace("|", '"|"', 5) for row in text.split("\n")).encode(),
        lambda text, root: text.replace(f"{root}/", "").replace("/", "\\\\").encode(),
        lambda text, root: text.replace("|", ";").replace("\n", ".0\n").encode(),
        lambda text, root: text.replace("|", "\t").encode(),
    ],
    ids=["blank-rows", "spaces", "quotes", "relative-windows-paths", "semicolons", "tabs"],
)
def test_a_file_list_as_people_save_it(tmp_path, resave):
    path = write_filelist(tmp_path / "logs" / "voice", random_clips())
    expected = list(RVCDataset(path))
    path.write_bytes(resave(path.read_text(), tmp_path))
    for item, clean in zip(RVCDataset(path), expected, strict=True):
        assert_same(item, clean)


def replace_third_row(change):
    def damage(folder):
        rows = (folder / "filelist.txt").read_text().split("\n")
        (folder / "filelist.txt").write_text("\n".join([*rows[:2], change(rows[2]), *rows[3:]]))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (replace_third_row(lambda row: row[:-1] + "anna"), "speaker id 'anna'"),
        (replace_third_row(lambda row: row[:-1] + "0.5"), "speaker id '0.5'"),
        (replace_third_row(lambda row: row[:-1] + "-1"), "speaker id '-1'"),
        (replace_third_row(lambda row: row.split("|", 1)[1]), "5 fields, and line 1 has 6"),
        (replace_third_row(lambda row: row.replace("|", ",")), r"with \| between"),
        (replace_third_row(lambda row: row.replace("pitch_coarse", "pitch_hz")), "no coarse pitch"),
        (lambda folder: soundfile.write(folder / "2.wav", np.zeros(48000), 48000), "48000 Hz.* 40000 Hz"),
        (lambda folder: soundfile.write(folder / "2.wav", np.zeros((40000, 2)), 40000), "2 channels"),
        (lambda folder: soundfile.write(folder / "2.wav", np.zeros(800), 40000), "too short"),
        (lambda folder: (folder / "2.wav").write_text("not audio"), "2.wav"),
        (lambda folder: (folder / "2_energy.npy").unlink(), "no file .*2_energy"),
        (lambda folder: (folder / "2_content.npy").write_bytes(b""), "not a whole .npy"),
        (lambda folder: np.save(folder / "2_content.npy", np.array([{}])), "not a whole .npy"),
        (lambda folder: np.save(folder / "2_content.npy", np.zeros((184, 768))), "768 wide"),
        (lambda folder: np.save(folder / "2_content.npy", np.full((184, 32), np.nan)), "NaN"),
        (lambda folder: np.save(folder / "2_pitch_hz.npy", np.zeros(367)), "367 frames .* 368"),
        (lambda folder: np.save(folder / "2_energy.npy", np.zeros((1, 371))), "1 dimension"),
    ],
)
def test_a_bad_row_is_named(tmp_path, damage, message):
    path = write_filelist(tmp_path, random_clips())
    damage(tmp_path)
    with pytest.raises(UsageError, match=f"filelist.txt, line 3: .*{message}"):
        RVCDataset(path)[2]


def test_the_sample_rate_is_the_arguments_or_the_configs(tmp_path):
    path = write_filelist(tmp_path, random_clips())
    with pytest.raises(UsageError, match=r"line 1: .*40000 Hz.* 32000 Hz"):
        RVCDataset(path, sample_rate=32000)
    (tmp_path / "config.json").write_text(json.dumps({"data": {"sampling_rate": 48000}}))
    with pytest.raises(UsageError, match=r"line 1: .*40000 Hz.* 48000 Hz"):
        RVCDataset(path)
    assert RVCDataset(path, sample_rate=40000).sample_rate == 40000
