"""Every table of a workspace, as numbered migrations. A released migration never changes: add the next one.

The candle manifest is the one exception. ``fastcore.candles`` makes it, because it also works with no workspace.
"""

from pathlib import Path

from fastcore.records import Records, needs_repair

RECORDS_FILE, DESK_FILE = "records.sqlite", "desk.sqlite"
REPAIR_MARKER = "repairing"  # while it stands, the manifest may lack files, which a writer would sweep away

_WORKSPACE = {
    1: """
CREATE TABLE IF NOT EXISTS results (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, strategy TEXT, exchange TEXT NOT NULL, symbol TEXT NOT NULL,
    timeframe TEXT NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL,
    cache_key TEXT, inputs TEXT NOT NULL, summary TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS results_by_cache_key ON results (cache_key);
CREATE TABLE IF NOT EXISTS result_sections (
    result_id TEXT NOT NULL, name TEXT NOT NULL, length INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (result_id, name)
);
CREATE TABLE IF NOT EXISTS trial_contexts (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, nodes TEXT NOT NULL, markets TEXT NOT NULL,
    timeframe TEXT NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL,
    trial_count INTEGER NOT NULL, recipe TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS trials (
    context INTEGER NOT NULL, parameters TEXT NOT NULL, tool TEXT NOT NULL, engine TEXT NOT NULL, seed INTEGER,
    sharpe REAL, total_return REAL, trades INTEGER, PRIMARY KEY (context, parameters)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS family_links (a TEXT NOT NULL, b TEXT NOT NULL, PRIMARY KEY (a, b)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS search_checkpoints (
    search_key TEXT NOT NULL, first_trial INTEGER NOT NULL, scores BLOB NOT NULL,
    PRIMARY KEY (search_key, first_trial)
);
CREATE TABLE IF NOT EXISTS holdout_looks (
    id INTEGER PRIMARY KEY, nodes TEXT NOT NULL, markets TEXT NOT NULL, start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL, number INTEGER NOT NULL, claim TEXT NOT NULL, outcome TEXT,
    answer TEXT, starts INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS journal_notes (
    id INTEGER PRIMARY KEY, strategy TEXT NOT NULL, created_ms INTEGER NOT NULL, text TEXT NOT NULL,
    tags TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS iterations (
    id TEXT PRIMARY KEY, strategy TEXT NOT NULL, end_ms INTEGER NOT NULL, state TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, tool TEXT NOT NULL, call_key TEXT NOT NULL, owner TEXT NOT NULL, status TEXT NOT NULL,
    progress TEXT NOT NULL, result TEXT, cancel_wanted INTEGER NOT NULL DEFAULT 0, cutoff_ms INTEGER,
    created_ms INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS jobs_by_status ON jobs (status, call_key);
CREATE TABLE IF NOT EXISTS downloaded_spans (
    source TEXT NOT NULL, exchange TEXT NOT NULL, symbol TEXT NOT NULL, timeframe TEXT NOT NULL,
    start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, expires_ms INTEGER
);
CREATE INDEX IF NOT EXISTS downloaded_spans_by_series ON downloaded_spans (source, exchange, symbol, timeframe);
""",
    2: """
-- Format 1 took Yahoo's null and faulty bars for lasting holes.
DELETE FROM downloaded_spans WHERE source = 'Yahoo';
CREATE TABLE IF NOT EXISTS losses (since_ms INTEGER, found_ms INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS deleted_results (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sightings (
    kind TEXT NOT NULL, symbols TEXT NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, key TEXT NOT NULL,
    created_ms INTEGER NOT NULL, count INTEGER NOT NULL, names TEXT NOT NULL,
    PRIMARY KEY (kind, symbols, start_ms, end_ms, key)
);
INSERT OR IGNORE INTO sightings
    SELECT kind, symbol, start_ms, end_ms, timeframe, created_ms, commas * (commas + 1) / 2, '[]'
    FROM (SELECT *, length(symbol) - length(replace(symbol, ',', '')) AS commas FROM results ORDER BY rowid)
    WHERE kind IN ('pairs_scan', 'pairs_analysis');
INSERT OR IGNORE INTO sightings
    SELECT kind, symbol, start_ms, end_ms, id, created_ms, 1, json_extract(inputs, '$.nodes')
    FROM results WHERE kind = 'walk_forward' AND json_valid(inputs);
CREATE TABLE IF NOT EXISTS known_code (key TEXT PRIMARY KEY, created_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS finalists (
    discovery TEXT NOT NULL, place INTEGER NOT NULL, code TEXT NOT NULL, trial_key TEXT NOT NULL,
    training_end_ms INTEGER NOT NULL, PRIMARY KEY (discovery, place)
);
""",
}
_DESK = {1: "CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, request_id TEXT UNIQUE, body TEXT NOT NULL)"}


def is_in_use(state_dir: Path) -> bool:
    """Whether candles were stored here, so that there must be records too."""
    return any((state_dir / "candles").glob("*.parquet"))


def open_records(state_dir: Path, repairing: bool = False) -> Records:
    if not repairing and (state_dir / REPAIR_MARKER).exists():
        raise needs_repair("A repair of this workspace has not finished")
    return Records(state_dir / RECORDS_FILE, _WORKSPACE, state_dir / "backups", not repairing and is_in_use(state_dir))


def open_desk_records(folder: Path) -> Records:
    """An arena's desks lie outside the workspace's own folder, and have no backups."""
    return Records(folder / DESK_FILE, _DESK, folder / "backups" if folder.parent.name == "desks" else None)
