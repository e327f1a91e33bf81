"""``jesse-mcp repair``: the records first, and then the candles that they index."""

from contextlib import closing
from pathlib import Path

from filelock import FileLock

from fastcore.candles import CandleStore
from mcp_app.workspace.downloaded_spans import DownloadedSpans
from mcp_app.workspace.recovery import mend_records
from mcp_app.workspace.schema import REPAIR_MARKER, open_records


def repair_workspace(state_dir: Path) -> list[str]:
    """Mend what is damaged, and return what a person should know. A repair that was cut short can be run again."""
    if not state_dir.is_dir():
        return []
    with FileLock(state_dir / "repair.lock"):
        said = list(mend_records(state_dir))
        with closing(open_records(state_dir, repairing=True)) as records:
            store = CandleStore(state_dir / "candles", records)
            found = store.reindex()
            if found.adopted:
                said.append(f"{found.adopted:,} file(s) of candles or funding were indexed again.")
            said += [
                f"{name} was unreadable and is set aside. Import its symbol and dates again."
                for name in found.unreadable
            ]
            said += store.view().damage()
            if said:
                DownloadedSpans(records).clear()
                records.back_up()
        (state_dir / REPAIR_MARKER).unlink(missing_ok=True)
    return said
