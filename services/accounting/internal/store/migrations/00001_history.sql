-- One set of statements serves SQLite, PostgreSQL and CockroachDB. Each can be run twice.
-- +goose NO TRANSACTION
-- +goose Up

-- The log up to `position` has produced the rows below. `time_ms` is that of its last event. One row.
CREATE TABLE IF NOT EXISTS progress (
    id         BIGINT PRIMARY KEY,
    position   BIGINT NOT NULL,
    time_ms    BIGINT NOT NULL,
    checkpoint BIGINT NOT NULL
);
INSERT INTO progress (id, position, time_ms, checkpoint) VALUES (1, 0, 0, 0) ON CONFLICT DO NOTHING;

-- A ballast.v1.Checkpoint as of progress.checkpoint, in parts.
CREATE TABLE IF NOT EXISTS checkpoint (
    part    BIGINT PRIMARY KEY,
    content BYTEA NOT NULL
);

-- Steps of one job that ended close together, as a ballast.v1.EndedSteps.
CREATE TABLE IF NOT EXISTS history (
    job          BIGINT NOT NULL,
    first_step   BIGINT NOT NULL,
    last_step    BIGINT NOT NULL,
    user_name    TEXT NOT NULL,
    submitted_ms BIGINT NOT NULL,
    ended_ms     BIGINT NOT NULL,
    steps        BYTEA NOT NULL,
    PRIMARY KEY (job, first_step)
);
CREATE INDEX IF NOT EXISTS history_by_user ON history (user_name, job, first_step, ended_ms);

-- The lowest job with a step that ended on each day since 1970, in UTC. It turns a time into a place in history.
CREATE TABLE IF NOT EXISTS endings (
    day       BIGINT PRIMARY KEY,
    first_job BIGINT NOT NULL
);

-- The columns are those of ballast.v1.UsageRow. A day is yyyymmdd in the site's time zone.
CREATE TABLE IF NOT EXISTS daily_usage (
    day                   BIGINT NOT NULL,
    user_name             TEXT NOT NULL,
    account               TEXT NOT NULL,
    class                 TEXT NOT NULL,
    group_name            TEXT NOT NULL,
    billed_unit_ms        BIGINT NOT NULL,
    cpu_ms                BIGINT NOT NULL,
    gpu_ms                BIGINT NOT NULL,
    memory_mb_s           BIGINT NOT NULL,
    jobs                  BIGINT NOT NULL,
    steps                 BIGINT NOT NULL,
    requested_cpu_ms      BIGINT NOT NULL,
    used_cpu_ms           BIGINT NOT NULL,
    requested_memory_mb_s BIGINT NOT NULL,
    used_memory_mb_s      BIGINT NOT NULL,
    requested_wall_ms     BIGINT NOT NULL,
    used_wall_ms          BIGINT NOT NULL,
    PRIMARY KEY (day, user_name, account, class, group_name)
);

CREATE TABLE IF NOT EXISTS daily_capacity (
    day             BIGINT PRIMARY KEY,
    capacity_cpu_ms BIGINT NOT NULL,
    used_cpu_ms     BIGINT NOT NULL,
    down_cpu_ms     BIGINT NOT NULL
);

-- Rows are only ever added. `number` counts an account's entries from 1.
CREATE TABLE IF NOT EXISTS ledger (
    account        TEXT NOT NULL,
    number         BIGINT NOT NULL,
    time_ms        BIGINT NOT NULL,
    approved_by    TEXT NOT NULL,
    kind           BIGINT NOT NULL,
    month          BIGINT NOT NULL,
    to_month       BIGINT NOT NULL,
    amount_unit_ms BIGINT NOT NULL,
    note           TEXT NOT NULL,
    PRIMARY KEY (account, number)
);
