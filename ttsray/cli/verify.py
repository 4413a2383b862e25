from ttsray.cli import options


def verify(out: options.Dataset) -> None:
    """Check that a dataset's files are whole: their checksums, row counts and ids."""
    from ttsray.core.errors import TtsrayError
    from ttsray.core.wording import counted
    from ttsray.run.progress import Progress
    from ttsray.run.workers import Workers
    from ttsray.store.dataset import open_dataset
    from ttsray.store.verify import examine_latest, was_interrupted

    with Workers(open_dataset(out).location, None, Progress(False)) as workers:
        dataset, (problems, advice) = examine_latest(out, workers)
    if problems:
        raise TtsrayError("\n".join([f"{dataset.location} is not whole:", *(f"  {p}" for p in problems), *advice]))
    rows, shards = counted(dataset.info.counts.rows_kept, "row"), counted(len(dataset.info.shards), "shard")
    print(f"{dataset.location} is whole: {rows} in {shards}, each id once.")
    if was_interrupted(dataset):
        print("A run has not finished publishing. Until one does, read only the shards in dataset.json.")
