"""The journal's schema, as ordered migrations. `PRAGMA user_version` counts those applied.

A released migration never changes: add another.
"""

_FIRST = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, task TEXT,
    data TEXT NOT NULL
);
CREATE INDEX events_by_task ON events (task, seq);
CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

CREATE TABLE goals (
    id INTEGER PRIMARY KEY, intent TEXT NOT NULL, status TEXT NOT NULL DEFAULT 'new',
    survey TEXT NOT NULL DEFAULT '', audited_phase INTEGER NOT NULL DEFAULT 0,
    audits INTEGER NOT NULL DEFAULT 0, failed_audits INTEGER NOT NULL DEFAULT 0,
    reason TEXT NOT NULL DEFAULT '', after_message INTEGER NOT NULL, planned INTEGER NOT NULL DEFAULT 0
);
CREATE TRIGGER intent_stays BEFORE UPDATE OF intent ON goals
BEGIN SELECT RAISE(ABORT, 'the intent is append-only'); END;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY, text TEXT NOT NULL, goal INTEGER, task TEXT, read INTEGER NOT NULL
);

CREATE TABLE tasks (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, title TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'todo', after TEXT NOT NULL, "commit" TEXT, goal INTEGER REFERENCES goals,
    phase INTEGER NOT NULL, lane TEXT NOT NULL, version INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL DEFAULT '', proof TEXT, advice TEXT, over_budget INTEGER NOT NULL DEFAULT 0,
    standing TEXT NOT NULL DEFAULT '{}', lease INTEGER, rounds INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0, after_message INTEGER NOT NULL
);
CREATE INDEX tasks_by_status ON tasks (status);
CREATE INDEX tasks_by_proof ON tasks (proof);
CREATE INDEX tasks_by_goal ON tasks (goal, phase);

CREATE TABLE contracts (
    task TEXT NOT NULL REFERENCES tasks (id), version INTEGER NOT NULL, author TEXT NOT NULL,
    reason TEXT NOT NULL, contract TEXT NOT NULL, hides INTEGER NOT NULL, PRIMARY KEY (task, version)
);
CREATE INDEX contracts_that_hide ON contracts (author) WHERE hides;

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL REFERENCES tasks (id), version INTEGER NOT NULL,
    base TEXT NOT NULL, start TEXT NOT NULL, stage TEXT NOT NULL DEFAULT 'working', candidate TEXT,
    claim TEXT NOT NULL DEFAULT '', agent TEXT NOT NULL DEFAULT '', signature TEXT NOT NULL DEFAULT '',
    patch TEXT NOT NULL DEFAULT ''
);
CREATE INDEX attempts_by_task ON attempts (task, id);

CREATE TABLE findings (
    id INTEGER PRIMARY KEY, task TEXT, attempt INTEGER REFERENCES attempts, goal INTEGER,
    batch INTEGER NOT NULL, finding TEXT NOT NULL
);
CREATE INDEX findings_by_task ON findings (task, batch);
CREATE INDEX findings_by_attempt ON findings (attempt, batch);
CREATE INDEX findings_by_goal ON findings (goal, batch);

CREATE TABLE receipts (
    "commit" TEXT PRIMARY KEY, task TEXT, attempt INTEGER REFERENCES attempts,
    shipped INTEGER NOT NULL DEFAULT 0, receipt TEXT NOT NULL
);
CREATE INDEX receipts_by_task ON receipts (task);
CREATE INDEX receipts_unguarded ON receipts (shipped)
WHERE shipped AND task IS NOT NULL AND json_extract(receipt, '$.suite_result') = '';
CREATE INDEX receipts_pending ON receipts (shipped) WHERE NOT shipped;

CREATE TABLE promises (
    key TEXT PRIMARY KEY, task TEXT NOT NULL, criterion TEXT NOT NULL, tests TEXT NOT NULL
);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, role TEXT NOT NULL, agent TEXT NOT NULL, kind TEXT NOT NULL,
    model TEXT, task TEXT, workspace TEXT NOT NULL, seal TEXT NOT NULL, started REAL NOT NULL, ended REAL,
    reply TEXT, tokens INTEGER NOT NULL DEFAULT 0, usd REAL
);
CREATE INDEX calls_by_key ON calls (key, id);
CREATE INDEX calls_by_task ON calls (task, role);
CREATE INDEX calls_open ON calls (workspace) WHERE ended IS NULL;

CREATE TABLE budgets (
    id INTEGER PRIMARY KEY, closed INTEGER NOT NULL DEFAULT 0, granted INTEGER,
    rounds INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0, unpriced INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0, usd REAL NOT NULL DEFAULT 0, seconds REAL NOT NULL DEFAULT 0
);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY, pid INTEGER NOT NULL, started REAL NOT NULL, stop TEXT,
    reason TEXT NOT NULL DEFAULT '', progress TEXT NOT NULL DEFAULT '{}', stop_request TEXT
);

CREATE TABLE requests (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, text TEXT NOT NULL, task TEXT,
    goal INTEGER, subject TEXT NOT NULL, version INTEGER NOT NULL, state TEXT NOT NULL DEFAULT 'open',
    answer TEXT NOT NULL DEFAULT ''
);
CREATE INDEX requests_by_state ON requests (state);
CREATE INDEX requests_by_task ON requests (task);

CREATE TABLE lessons (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, finding INTEGER, task TEXT);

CREATE TABLE leases (
    id TEXT NOT NULL UNIQUE, task TEXT NOT NULL REFERENCES tasks (id), holder TEXT NOT NULL,
    base TEXT NOT NULL, seconds REAL NOT NULL, expires REAL NOT NULL, state TEXT NOT NULL DEFAULT 'held',
    submissions INTEGER NOT NULL DEFAULT 0, claim TEXT NOT NULL DEFAULT '',
    attempt INTEGER REFERENCES attempts
);
CREATE INDEX leases_by_task ON leases (task);
CREATE UNIQUE INDEX one_live_lease ON leases (task) WHERE state IN ('held', 'submitted');

CREATE TABLE imports (
    format TEXT NOT NULL, source TEXT NOT NULL, key TEXT NOT NULL, seen TEXT NOT NULL,
    PRIMARY KEY (format, source, key)
);

CREATE TABLE plans (id INTEGER PRIMARY KEY, intent TEXT NOT NULL, plan TEXT NOT NULL);
CREATE TRIGGER planned_intent_stays BEFORE UPDATE OF intent ON plans
BEGIN SELECT RAISE(ABORT, 'the intent is append-only'); END;

CREATE TABLE results (key TEXT PRIMARY KEY, result TEXT NOT NULL);

CREATE TABLE experiments (number INTEGER PRIMARY KEY, experiment TEXT NOT NULL);

CREATE TABLE trials (
    attempt INTEGER PRIMARY KEY REFERENCES attempts, tree TEXT NOT NULL, patch TEXT NOT NULL,
    trial TEXT NOT NULL
);
CREATE INDEX trials_by_tree ON trials (tree);
CREATE INDEX trials_by_patch ON trials (patch);

CREATE TABLE measurements (
    id INTEGER PRIMARY KEY, series TEXT NOT NULL, place INTEGER, experiment INTEGER NOT NULL,
    seed INTEGER NOT NULL, value REAL, trouble TEXT NOT NULL, output TEXT NOT NULL, seconds REAL NOT NULL,
    memory_gb REAL NOT NULL, device TEXT, UNIQUE (series, place)
);

CREATE TABLE cycles (number INTEGER PRIMARY KEY, cycle TEXT NOT NULL);

CREATE TABLE flaws (id TEXT PRIMARY KEY, cycle INTEGER NOT NULL REFERENCES cycles, flaw TEXT NOT NULL);
"""

_SECOND = """
DROP TABLE results;

ALTER TABLE promises ADD COLUMN by_user INTEGER NOT NULL DEFAULT 0;
UPDATE promises SET by_user = 'user' IS (
    SELECT author FROM contracts, json_each(contract, '$.criteria') WHERE contracts.task = promises.task
    AND json_extract(value, '$.command') = json_extract(promises.criterion, '$.command')
    ORDER BY version LIMIT 1
);
"""

_THIRD = """
ALTER TABLE calls ADD COLUMN tokens_cached INTEGER NOT NULL DEFAULT 0;
ALTER TABLE budgets ADD COLUMN tokens_cached INTEGER NOT NULL DEFAULT 0;
CREATE INDEX stop_events ON events (seq) WHERE kind = 'stop';
CREATE INDEX events_for_user ON events (seq) WHERE kind = 'for_user';
CREATE INDEX tasks_by_commit ON tasks ("commit");
"""

MIGRATIONS = (_FIRST, _SECOND, _THIRD)
