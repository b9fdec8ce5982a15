/** The format of what this version keeps in PostgreSQL, functions included. */
export const FORMAT = 1;

/** Times are milliseconds since 1970. `wire.ts` says how text is kept. */
export const TABLES = `
CREATE TABLE meta (format int NOT NULL, epoch bigint NOT NULL DEFAULT 0);
INSERT INTO meta VALUES (${FORMAT});

-- Holds and members, as every cluster has them.
CREATE TABLE holds (slot text PRIMARY KEY, record jsonb NOT NULL);
CREATE TABLE lapsed_holds (slot text PRIMARY KEY, key text NOT NULL, expires_at float8 NOT NULL);
CREATE TABLE nodes (session text PRIMARY KEY, record jsonb NOT NULL, report text);
CREATE TABLE sessions (session text PRIMARY KEY, serial bigint NOT NULL, written bigint NOT NULL, expires_at float8 NOT NULL);
CREATE TABLE named_values (slot text PRIMARY KEY, key text NOT NULL, value text NOT NULL, revision bigint NOT NULL);
CREATE SEQUENCE revisions;

-- A token is never renewed once it has run out, and every write names one.
CREATE TABLE leases (
  token text PRIMARY KEY,
  session text NOT NULL,
  -- The versions of tasks that it claims. Null if it claims nothing.
  needs text[],
  renewed_at float8 NOT NULL,
  ends_at float8 NOT NULL,
  serial bigint NOT NULL DEFAULT 0,
  reply jsonb,
  permits jsonb NOT NULL DEFAULT '{}',
  wants jsonb NOT NULL DEFAULT '{}'
);
CREATE TABLE singletons (name text PRIMARY KEY, token text NOT NULL, wake text);
CREATE TABLE starts (name text NOT NULL, at float8 NOT NULL, ends_at float8 NOT NULL, units int NOT NULL);
CREATE INDEX ON starts (name, at);
CREATE INDEX ON starts (ends_at);

-- One row for each family that has not ended: the queue. A node leases a family whole.
CREATE TABLE families (
  root text PRIMARY KEY,
  token text,
  key text,
  rank float8 NOT NULL,
  arrival float8 NOT NULL,
  size int NOT NULL DEFAULT 1,
  needs text[] NOT NULL,
  reaches text[] NOT NULL,
  -- The hold or limit that it was last seen behind, and how many of that lane a node takes at first.
  blocker text,
  width int,
  -- Families with the same needs and blocker. Null unless it can be claimed now.
  lane text,
  is_waiting bool NOT NULL DEFAULT false,
  -- The last node that had it could not go on with it.
  is_stranded bool NOT NULL DEFAULT false,
  wake_at float8
);
CREATE UNIQUE INDEX ON families (key) WHERE key IS NOT NULL;
CREATE INDEX ON families (token) WHERE token IS NOT NULL;
CREATE INDEX ON families (lane, rank, arrival) WHERE lane IS NOT NULL;
CREATE INDEX ON families (is_stranded) WHERE is_stranded;
CREATE INDEX ON families (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE runs (
  id text PRIMARY KEY,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  root text,
  need text NOT NULL,
  -- What its machine's state needs too, once that has been migrated.
  state_need text,
  task text NOT NULL,
  tags text[] NOT NULL,
  accepted_at float8 NOT NULL,
  status text NOT NULL DEFAULT 'awake',
  state text NOT NULL,
  attempt int NOT NULL DEFAULT 1,
  crashes int NOT NULL DEFAULT 0,
  is_executing bool NOT NULL DEFAULT false,
  due_at float8,
  wake_at float8,
  started_at float8,
  settled_at float8,
  retried_as text,
  -- The sessions that wait for its end.
  watchers text[] NOT NULL,
  terms text NOT NULL,
  suspension text,
  cancel text,
  outcome text,
  input text
);
CREATE INDEX ON runs (accepted_at, seq);
CREATE INDEX ON runs (state, accepted_at, seq);
CREATE INDEX ON runs (task, accepted_at, seq);
CREATE INDEX ON runs USING gin (tags) WHERE tags <> '{}';
CREATE INDEX ON runs (root) WHERE root IS NOT NULL AND settled_at IS NULL;
CREATE INDEX ON runs (settled_at) WHERE settled_at IS NOT NULL;

CREATE TABLE steps (
  run text NOT NULL,
  seq bigint GENERATED ALWAYS AS IDENTITY,
  path text NOT NULL,
  status text NOT NULL,
  details text NOT NULL,
  value text
);
CREATE UNIQUE INDEX ON steps (run, md5(path));

CREATE TABLE messages (run text, number bigint, id text, sent_at float8 NOT NULL, value text, PRIMARY KEY (run, number));
CREATE INDEX ON messages (run, md5(id)) WHERE id IS NOT NULL;
CREATE INDEX ON messages (run) WHERE value IS NOT NULL;

CREATE TABLE progress (run text, number bigint, size bigint NOT NULL, chunk text NOT NULL, PRIMARY KEY (run, number));

-- Messages and cancels, from when any node accepts them until the run's own has them in its record.
CREATE TABLE mail (
  seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  root text NOT NULL,
  run text NOT NULL,
  kind text NOT NULL,
  id text,
  sent_at float8 NOT NULL,
  value text NOT NULL
);
CREATE INDEX ON mail (root);
CREATE INDEX ON mail (run, md5(id));
CREATE INDEX ON mail (run) WHERE kind = 'cancel';

-- Outcomes on their way to watchers.
CREATE TABLE notices (
  seq bigint GENERATED ALWAYS AS IDENTITY,
  session text,
  run text NOT NULL,
  terms text,
  outcome text,
  PRIMARY KEY (session, seq)
);

CREATE FUNCTION server_now() RETURNS float8 LANGUAGE sql
RETURN floor(date_part('epoch', clock_timestamp()) * 1000);

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END $$;

CREATE FUNCTION lane_of(needs text[], blocker text) RETURNS text LANGUAGE sql STABLE
RETURN md5(needs::text || coalesce(blocker, ''));

CREATE FUNCTION lock_of(name text) RETURNS bigint LANGUAGE sql STABLE
RETURN hashtextextended(current_schema() || '/' || name, 0);

-- A hint only brings the next poll forward.
CREATE FUNCTION hint(kind text, session text) RETURNS void LANGUAGE sql
RETURN pg_notify(current_schema(), kind || ' ' || session);
`;

/**
 * For each function that a node calls. Its plans are kept for as long as the connection is, and one that was made
 * while a table was empty must still suit it when it is large. So these functions also join no table, whose order
 * the planner would choose: they look rows up by key, and `OFFSET 0`, `+ 0` and `IS TRUE` keep it from other indexes.
 */
export const ENTRY = `SET search_path FROM CURRENT SET jit = off SET plan_cache_mode = force_generic_plan
  SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off`;
