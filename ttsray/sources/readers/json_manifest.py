"""One JSON object per clip: ttts, NeMo, Emilia, WeNet, Hugging Face and the like."""

import functools
import itertools
from collections.abc import Iterator

from ttsray.sources.listing import Listing, NotAManifest, Request, Row
from ttsray.sources.readers.json_records import json_kind, read_records, record_lines
from ttsray.sources.readers.lhotse import is_lhotse, open_lhotse
from ttsray.sources.readers.transcripts import read_named_transcript
from ttsray.sources.tables.fields import Fields, choices_by_name, span_choices
from ttsray.sources.tables.lines import ByteSpan
from ttsray.sources.tables.spans import any_line
from ttsray.text.files import TEXT_FILE

_SAMPLE_RECORDS = 200


def open_json(request: Request) -> Listing:
    location, options = request.location, request.options
    sample = list(itertools.islice(read_records(location, options), _SAMPLE_RECORDS))
    objects = [record for _, record in sample if isinstance(record, dict)]
    if not objects:
        cause = f"line {sample[0][0]} is {sample[0][1]}" if sample else "it has no rows"
        raise NotAManifest(f"{location} is not a manifest: {cause}. JSON needs one object per line, or one array.")
    if options.format is None and is_lhotse(objects[0]):
        return open_lhotse(request)
    choices = span_choices(objects, choices_by_name(request))
    usual = Fields(list({key: None for record in objects for key in record}), choices)
    usual.require(request, has_text="text_filepath" in usual.names)

    def rows(span: ByteSpan | None = None) -> Iterator[Row]:
        fields_for = functools.lru_cache(maxsize=256)(lambda keys: Fields(keys, choices))
        for line, record in read_records(location, options, span):
            if isinstance(record, str):
                yield Row(line).reject("malformed_row", record)
                continue
            fields = fields_for(tuple(record))
            row = fields.row(line, list(record.values()))
            if "audio" in usual.at and "audio" not in fields.at:
                row.id, row.audio = row.audio, None
            if isinstance(path := record.get("text_filepath"), str) and not record.get("text"):
                if options.recordings:
                    row.carried = {TEXT_FILE: path} | (row.carried or {})
                elif request.need_text:
                    read_named_transcript(row, path, location, options)
            yield row

    kind = json_kind(location, options) or "jsonl"
    return Listing(
        location,
        kind,
        usual.describe(),
        rows,
        least_rows=len(sample),
        records=functools.partial(record_lines, location, options),
        boundary=any_line if kind == "jsonl" else None,
    )
