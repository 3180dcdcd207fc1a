"""The store's tables, as the migrations that make them. Never edit a released migration; add one."""

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE definitions (key TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            workflow TEXT NOT NULL,
            status TEXT NOT NULL,
            epoch INTEGER NOT NULL,
            try_key INTEGER NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            updated DOUBLE PRECISION NOT NULL
        )""",
        """CREATE TABLE tries (
            key INTEGER PRIMARY KEY,
            run INTEGER NOT NULL,
            definition TEXT NOT NULL REFERENCES definitions (key),
            setup TEXT NOT NULL,
            started DOUBLE PRECISION NOT NULL,
            status TEXT NOT NULL,
            error TEXT NOT NULL,
            input TEXT NOT NULL
        )""",
        "CREATE INDEX tries_of_run ON tries (run)",
        "CREATE TABLE outputs (id INTEGER PRIMARY KEY, part BLOB NOT NULL)",
        "CREATE TABLE progress (try_key INTEGER PRIMARY KEY, body TEXT NOT NULL)",
        # A row holds the entries of one commit: a row for each would cost more than all the rest of a small step.
        # The other columns let a reader pass over most rows: the range of their outermost items, and any failure.
        """CREATE TABLE journal (
            id INTEGER PRIMARY KEY,
            lowest INTEGER NOT NULL,
            highest INTEGER NOT NULL,
            has_failures INTEGER NOT NULL,
            entries TEXT NOT NULL
        )""",
        "CREATE TABLE items (id INTEGER PRIMARY KEY, node TEXT NOT NULL, status TEXT NOT NULL, rolls TEXT NOT NULL)",
        """CREATE TABLE failures (
            id INTEGER PRIMARY KEY,
            node TEXT NOT NULL,
            address TEXT NOT NULL,
            cause TEXT,
            body TEXT NOT NULL
        )""",
        """CREATE TABLE item_files (
            try_key INTEGER NOT NULL,
            path TEXT NOT NULL,
            sha256 TEXT NOT NULL,
            is_read_through INTEGER NOT NULL,
            PRIMARY KEY (try_key, path)
        )""",
        """CREATE TABLE inbox (
            run INTEGER NOT NULL,
            address TEXT NOT NULL,
            number INTEGER NOT NULL,
            sent DOUBLE PRECISION NOT NULL,
            is_used INTEGER NOT NULL,
            data TEXT NOT NULL,
            failure TEXT,
            PRIMARY KEY (run, address)
        )""",
        "CREATE INDEX unused_messages ON inbox (run) WHERE is_used = 0",
    ),
    (
        # A call is finishing only for as long as its process holds the lock with the number `holder`, and keeps
        # putting `expires` off. So one that has died or is suspended holds nobody up.
        """CREATE TABLE finishing (
            run INTEGER NOT NULL,
            holder INTEGER NOT NULL,
            expires DOUBLE PRECISION NOT NULL,
            try_key INTEGER NOT NULL,
            node TEXT NOT NULL,
            address TEXT NOT NULL,
            place TEXT NOT NULL,
            fingerprint TEXT NOT NULL,
            pid INTEGER NOT NULL
        )""",
        "ALTER TABLE journal ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE journal ADD COLUMN packed BLOB",
        "ALTER TABLE tries ADD COLUMN input_pickles TEXT NOT NULL DEFAULT 'null'",
        "ALTER TABLE tries ADD COLUMN is_superseded INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE outputs ADD COLUMN is_pickles INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE outputs ADD COLUMN is_packed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE item_files ADD COLUMN written_sha256 TEXT",
        "ALTER TABLE item_files ADD COLUMN left_sha256 TEXT",
        "ALTER TABLE item_files ADD COLUMN was_edited INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE large_values (
            run INTEGER NOT NULL,
            digest TEXT NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (run, digest)
        )""",
        "ALTER TABLE runs ADD COLUMN wake_at DOUBLE PRECISION",
        "CREATE INDEX parked_runs ON runs (wake_at) WHERE status = 'waiting'",
        "CREATE TABLE spending (run INTEGER PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE cache (
            key TEXT PRIMARY KEY,
            created DOUBLE PRECISION NOT NULL,
            expires DOUBLE PRECISION NOT NULL,
            output BLOB NOT NULL,
            pickles BLOB NOT NULL
        )""",
        """CREATE TABLE cache_calls (
            key TEXT PRIMARY KEY,
            run INTEGER NOT NULL,
            epoch INTEGER NOT NULL,
            expires DOUBLE PRECISION NOT NULL
        )""",
        "CREATE TABLE cache_salt (only_row INTEGER NOT NULL UNIQUE, salt TEXT NOT NULL)",
        "CREATE TABLE pool_version (version INTEGER NOT NULL)",
        "INSERT INTO pool_version VALUES (0)",
        """CREATE TABLE pool_holders (
            holder INTEGER PRIMARY KEY,
            expires DOUBLE PRECISION NOT NULL,
            limits BLOB NOT NULL
        )""",
        # An account does not expire while any engine has a lease of it, or waits for one.
        """CREATE TABLE pool_accounts (
            name TEXT PRIMARY KEY,
            version INTEGER NOT NULL,
            expires DOUBLE PRECISION,
            body BLOB NOT NULL
        )""",
        "CREATE INDEX pool_accounts_by_version ON pool_accounts (version)",
        "CREATE INDEX pool_accounts_by_expiry ON pool_accounts (expires)",
        """CREATE TABLE schedules (
            name TEXT PRIMARY KEY,
            folder TEXT NOT NULL,
            cron TEXT NOT NULL,
            timezone TEXT NOT NULL,
            settled INTEGER NOT NULL,
            last_time INTEGER,
            last_run TEXT,
            missed_time INTEGER,
            missed_as TEXT,
            missed_reason TEXT
        )""",
    ),
)


def try_of(row_id: int) -> int:
    return row_id >> 32


def id_range(try_key: int) -> tuple[int, int]:
    """The bounds, both excluded, of the ids of a try's rows in `journal`, `items`, `failures` and `outputs`.

    Packing the try into the id keeps its rows together and in order, with no index to keep up.
    """
    return try_key << 32, try_key + 1 << 32
