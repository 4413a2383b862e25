"""The order of an export. The lists are written after all the files that they name."""

from dataclasses import replace

from ttsray.store.corrections.pending import refuse_pending
from ttsray.store.select import ALL_ROWS, describe_left_out
from ttsray.targets.export.folder import ExportFolder
from ttsray.targets.export.guards import alone_in, check_destination
from ttsray.targets.export.layout import ExportLayout
from ttsray.targets.export.request import ExportRequest

_TO_KEEP_FLAGGED = "To export them too, add --keep-flagged."
_TO_KEEP_HELD_OUT = "To export them too, add --split all."


def export(kind: type[ExportLayout], request: ExportRequest) -> list[str]:
    """Returns the lines to print."""
    dataset = request.dataset
    dataset.require_rows()
    refuse_pending(dataset)
    if kind.has_sides and not request.selection.split:  # the source's dev and test rows get lists of their own
        request = replace(request, selection=replace(request.selection, split=ALL_ROWS))
    layout = kind(request)
    check_destination(request.to, dataset)
    with alone_in(request.to):
        folder = ExportFolder(request.to, dataset, request.database)
        layout.plan()
        files_due = folder.compare(layout.lists().keys())
        with folder.writing():
            if files_due and layout.index:
                folder.remove_list(layout.index)
            layout.before_files()
            folder.write_due(layout.write_order, layout.write_files)
            layout.after_files()
            folder.write_lists(layout.lists())
        folder.finish(layout.record())
        headline, *advice = layout.report()
        left_out = describe_left_out(layout.request.selected.left_out, _TO_KEEP_FLAGGED, _TO_KEEP_HELD_OUT)
        return [headline, *folder.summary(), *left_out, *advice]
