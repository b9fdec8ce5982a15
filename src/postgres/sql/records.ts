import { LIMITS } from '../../base/limits.js';
import { STATE_PATH } from '../../base/records.js';
import { CANCEL_LANE } from './cancels.js';
import { ENTRY } from './tables.js';

/** Writing runs' records. The caller has locked their families. `rows.ts` has the shapes that these take. */
export const RECORDS = `
CREATE FUNCTION put_steps(list jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO steps (run, path, status, details, value)
  SELECT * FROM jsonb_to_recordset(list) AS s (run text, path text, status text, details text, value text)
  ON CONFLICT (run, md5(path)) DO UPDATE SET seq = DEFAULT, status = excluded.status, details = excluded.details, value = excluded.value;
END $$;

CREATE FUNCTION put_messages(list jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO messages SELECT * FROM jsonb_populate_recordset(NULL::messages, list)
  ON CONFLICT (run, number) DO UPDATE SET id = excluded.id, sent_at = excluded.sent_at, value = excluded.value;
END $$;

-- A root that is not leased goes into the queue, and its dispatcher watches it.
CREATE FUNCTION add_runs(list jsonb, my_token text, my_session text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH given AS (
    SELECT * FROM jsonb_to_recordset(list) AS a (id text, root text, need text, task text, tags text[], accepted_at float8,
      due_at float8, terms text, input text, key text, rank float8, arrival float8, reaches text[], blocker text, width int, is_queued bool)
  ), added AS (
    INSERT INTO runs (id, root, need, task, tags, accepted_at, state, due_at, watchers, terms, input)
    SELECT id, root, need, task, tags, accepted_at, CASE WHEN due_at IS NULL THEN 'queued' ELSE 'delayed' END, due_at,
      CASE WHEN is_queued THEN ARRAY[my_session] ELSE '{}' END, terms, input
    FROM given
  )
  INSERT INTO families (root, token, key, rank, arrival, needs, reaches, blocker, width, lane, wake_at)
  SELECT id, CASE WHEN NOT is_queued THEN my_token END, key, rank, arrival, ARRAY[need], reaches, blocker, width,
    CASE WHEN is_queued AND due_at IS NULL THEN lane_of(ARRAY[need], blocker) END, CASE WHEN is_queued THEN due_at END
  FROM given WHERE root IS NULL;
  -- A node's own round claims for it, but not for what an app's transaction commits later.
  IF list @> '[{"is_queued":true}]' THEN PERFORM hint('work', CASE WHEN my_token IS NULL THEN '' ELSE my_session END); END IF;
END $$;

-- Adds a root that others may be adding too. Only an app's own transaction waits for a name, since a round must not.
CREATE FUNCTION add_named(a jsonb, my_token text, my_session text, may_wait bool) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  name text;
  earlier record;
  twin text;
BEGIN
  FOREACH name IN ARRAY ARRAY['retry ' || (a->>'retry_of'), 'id ' || (a->>'id'), 'key ' || (a->>'key')] LOOP
    CONTINUE WHEN name IS NULL OR name LIKE 'id %' AND NOT (a->>'is_named')::bool;
    IF may_wait THEN PERFORM pg_advisory_xact_lock(lock_of(name));
    ELSIF NOT pg_try_advisory_xact_lock(lock_of(name)) THEN RETURN '{"is":"busy"}';
    END IF;
  END LOOP;
  SELECT retried_as, seq INTO earlier FROM runs WHERE id = a->>'retry_of';
  SELECT terms INTO twin FROM runs WHERE id = earlier.retried_as AND seq > earlier.seq;
  IF FOUND THEN RETURN jsonb_build_object('is', 'twin', 'by', 'retry', 'terms', twin); END IF;
  IF EXISTS (SELECT FROM families WHERE root = a->>'retry_of') THEN RETURN '{"is":"unwinding"}'; END IF;
  SELECT terms INTO twin FROM runs WHERE id = a->>'id';
  IF FOUND THEN RETURN jsonb_build_object('is', 'twin', 'by', 'id', 'terms', twin); END IF;
  IF EXISTS (SELECT FROM named_values WHERE slot = md5(a->'tick'->>'key') AND value::float8 >= (a->'tick'->>'at')::float8) THEN
    RETURN '{"is":"stale"}';
  END IF;
  SELECT terms INTO twin FROM runs WHERE id = (SELECT root FROM families WHERE key = a->>'key');
  IF FOUND THEN RETURN jsonb_build_object('is', 'twin', 'by', 'key', 'terms', twin); END IF;
  PERFORM add_runs(jsonb_build_array(a), my_token, my_session);
  PERFORM put_heritage(a);
  RETURN '{"is":"added"}';
END $$;

CREATE FUNCTION put_heritage(a jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  migrated text;
BEGIN
  IF NOT a ? 'retry_of' THEN RETURN; END IF;
  UPDATE runs SET retried_as = a->>'id' WHERE id = a->>'retry_of' RETURNING state_need INTO migrated;
  PERFORM put_steps(a->'steps'), put_messages(a->'messages');
  IF migrated IS NULL THEN RETURN; END IF;
  UPDATE runs SET state_need = migrated WHERE id = a->>'id';
  UPDATE families SET needs = needs || migrated, lane = CASE WHEN lane IS NOT NULL THEN lane_of(needs || migrated, blocker) END
  WHERE root = a->>'id';
END $$;

CREATE FUNCTION add_in_transaction(q jsonb) RETURNS jsonb LANGUAGE sql ${ENTRY}
RETURN add_named(q->'run', NULL, q->>'session', true) || jsonb_build_object('transaction', pg_current_xact_id()::text);

CREATE FUNCTION announce(ids text[], except_session text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH sent AS (
    INSERT INTO notices (session, run, terms, outcome)
    SELECT watcher, id, terms, outcome FROM runs, unnest(watchers) AS watcher
    WHERE id = ANY (ids) AND watcher IS DISTINCT FROM except_session RETURNING session
  ) SELECT array_agg(DISTINCT session) INTO ids FROM sent;
  IF ids IS NOT NULL THEN PERFORM hint('mail', session) FROM unnest(ids) AS session; END IF;
END $$;

CREATE FUNCTION write_records(q jsonb, my_session text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  heads constant jsonb := q->'heads';
  ids text[];
  item record;
  cut record;
  taken messages;
BEGIN
  IF q ? 'children' THEN
    PERFORM add_runs(q->'children', NULL, NULL);
    PERFORM put_heritage(child) FROM jsonb_array_elements(q->'children') AS child WHERE child ? 'retry_of';
  END IF;
  IF q ? 'dropped' THEN
    FOR item IN SELECT * FROM jsonb_to_recordset(q->'dropped') AS d (run text, path text) LOOP
      DELETE FROM steps WHERE run = item.run AND md5(path) = md5(item.path);
    END LOOP;
  END IF;
  IF q ? 'messages' THEN PERFORM put_messages(q->'messages'); END IF;
  IF q ? 'received' THEN
    FOR taken IN SELECT * FROM jsonb_populate_recordset(NULL::messages, q->'received') LOOP
      -- A message's id stays, so that it is not accepted twice.
      DELETE FROM messages WHERE run = taken.run AND number = taken.number AND (id IS NULL) IS TRUE;
      IF NOT FOUND THEN UPDATE messages SET value = NULL WHERE run = taken.run AND number = taken.number; END IF;
    END LOOP;
  END IF;
  IF q ? 'delivered' THEN DELETE FROM mail WHERE seq = ANY (texts(q->'delivered')::bigint[]); END IF;
  IF q ? 'progress' THEN
    INSERT INTO progress SELECT * FROM jsonb_populate_recordset(NULL::progress, q->'progress') ON CONFLICT DO NOTHING;
    FOR cut IN SELECT * FROM jsonb_to_recordset(q->'progress') AS d (run text, drop_up_to bigint) WHERE drop_up_to > 0 LOOP
      DELETE FROM progress WHERE run = cut.run AND size <= cut.drop_up_to;
    END LOOP;
    PERFORM hint('progress', run) FROM jsonb_to_recordset(q->'progress') AS p (run text) GROUP BY run;
  END IF;
  IF q ? 'steps' THEN PERFORM put_steps(q->'steps'); END IF;
  IF q ? 'completed' THEN
    -- Nothing replays a run that has completed.
    ids := texts(q->'completed');
    UPDATE steps SET value = NULL WHERE run = ANY (ids) AND value IS NOT NULL AND status <> 'failed' AND path <> '${STATE_PATH}';
    UPDATE messages SET value = NULL WHERE run = ANY (ids) AND value IS NOT NULL;
  END IF;
  IF heads IS NOT NULL THEN
    UPDATE runs AS r
    SET (status, state, attempt, crashes, is_executing, due_at, wake_at, started_at, settled_at, suspension, cancel, outcome, input, state_need) = (
      SELECT h.status, h.state, h.attempt, h.crashes, h.is_executing, h.due_at, h.wake_at, h.started_at, h.settled_at,
        CASE WHEN h.settled_at IS NULL THEN coalesce(h.suspension, r.suspension) END,
        CASE WHEN h.settled_at IS NULL THEN coalesce(r.cancel, h.cancel) END,
        coalesce(h.outcome, r.outcome), CASE WHEN h.status <> 'completed' THEN r.input END, coalesce(h.state_need, r.state_need)
      FROM jsonb_populate_record(NULL::runs, heads->r.id) AS h)
    WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(heads))) AND settled_at IS NULL;
  END IF;
  IF q ? 'settledChildren' THEN PERFORM announce(texts(q->'settledChildren'), my_session); END IF;
END $$;

CREATE FUNCTION members_of(family text) RETURNS SETOF runs LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM runs WHERE id = family AND settled_at IS NULL UNION ALL SELECT * FROM runs WHERE root = family AND settled_at IS NULL;
END;

-- Ends the leases of families. One with no unsettled run has ended, and only now do its root's watchers hear.
CREATE FUNCTION release_families(list jsonb, my_session text, now float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given record;
  m record;
  ending text;
  ended text[] := '{}';
BEGIN
  FOR given IN SELECT * FROM jsonb_to_recordset(list) AS g (root text, blocker text, width int, not_before float8, is_stranded bool) LOOP
    SELECT count(*) AS size, bool_and(state = 'waiting') AS is_waiting,
      array_agg(DISTINCT need) || array_remove(array_agg(DISTINCT state_need), NULL) AS needs,
      bool_or(member.id = given.root) AS has_root, bool_or(cancel_of(member.id, NULL) IS NOT NULL) AS has_cancel,
      min(CASE WHEN EXISTS (SELECT FROM mail WHERE run = member.id OFFSET 0) THEN now
        WHEN status = 'awake' THEN coalesce(due_at, now) ELSE wake_at END) AS wake_at
    INTO m FROM members_of(given.root) AS member;
    IF m.size = 0 THEN
      ended := ended || given.root;
      CONTINUE;
    END IF;
    -- A cancel that its node has not read must not wait behind a hold or a limit for the next claim.
    ending := CASE WHEN m.has_root THEN cancel_of(given.root, NULL) END;
    IF ending IS NOT NULL AND has_nothing_to_unwind(given.root) THEN
      PERFORM cancel_family(given.root, ending, now);
      CONTINUE;
    END IF;
    IF m.has_cancel THEN
      given.blocker := '${CANCEL_LANE}';
      given.width := NULL;
    END IF;
    IF m.wake_at < given.not_before THEN m.wake_at := given.not_before; END IF;
    UPDATE families SET token = NULL, size = m.size, needs = m.needs, is_waiting = m.is_waiting, blocker = given.blocker, width = given.width,
      is_stranded = given.is_stranded IS TRUE,
      lane = CASE WHEN m.wake_at <= now THEN lane_of(m.needs, given.blocker) END, wake_at = CASE WHEN m.wake_at > now THEN m.wake_at END
    WHERE root = given.root;
  END LOOP;
  IF cardinality(ended) < jsonb_array_length(list) THEN PERFORM hint('work', coalesce(my_session, '')); END IF;
  -- Its root may have settled on another node, so this one hears too.
  PERFORM end_families(ended, NULL);
END $$;

CREATE FUNCTION end_families(roots text[], my_session text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM families WHERE root = ANY (roots);
  PERFORM announce(roots, my_session);
END $$;

-- Takes a message or a cancel for a run, whoever has it.
CREATE FUNCTION post(m jsonb, now float8, waiting bigint) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  r record;
  f families;
  first_cancel text;
  most_ids constant bigint := ${LIMITS['message ids of one run']};
BEGIN
  SELECT id, coalesce(root, id) AS root, settled_at, state, status, cancel INTO r FROM runs WHERE id = m->>'run';
  IF NOT FOUND THEN RETURN 'unknown'; END IF;
  IF m ? 'id' AND (EXISTS (SELECT FROM mail WHERE run = r.id AND md5(id) = md5(m->>'id'))
    OR EXISTS (SELECT FROM messages WHERE run = r.id AND md5(id) = md5(m->>'id') AND id IS NOT NULL)) THEN RETURN 'accepted'; END IF;
  -- A root's children may be left with no node that could unwind them, and they keep its key.
  IF m->>'kind' = 'cancel' AND (r.id = r.root OR r.settled_at IS NULL) AND (SELECT settled_at IS NOT NULL FROM runs WHERE id = r.root) THEN
    SELECT * INTO f FROM families WHERE root = r.root FOR UPDATE;
    IF FOUND AND f.token IS NULL AND is_unserved(f.needs) THEN
      PERFORM cancel_family(r.root, coalesce(family_cancel_of(r.root), m->>'value'), now);
      RETURN 'accepted';
    END IF;
  END IF;
  IF r.settled_at IS NOT NULL THEN RETURN r.status; END IF;
  first_cancel := cancel_of(r.id, r.cancel);
  IF m->>'kind' = 'message' AND first_cancel IS NOT NULL THEN RETURN 'settling'; END IF;
  IF m->>'kind' = 'message' AND waiting >= ${LIMITS['messages in one mailbox']} THEN RETURN 'full'; END IF;
  -- Ids are counted only for a run that has had that many messages.
  IF m ? 'id' AND waiting + (SELECT coalesce(max(number), 0) FROM messages WHERE run = r.id) >= most_ids THEN
    IF (SELECT count(id) FROM mail WHERE run = r.id)
      + (SELECT count(*) FROM messages WHERE run = r.id AND id IS NOT NULL) >= most_ids THEN RETURN 'full of ids'; END IF;
  END IF;
  -- Locked already, unless it was added since the round began.
  SELECT * INTO f FROM families WHERE root = r.root FOR UPDATE;

  -- With no handler left at a wait, or none in the fleet that could go on from there, nothing has to unwind.
  IF m->>'kind' = 'cancel' AND f.token IS NULL AND r.id = r.root AND (has_nothing_to_unwind(r.root) OR is_unserved(f.needs)) THEN
    PERFORM cancel_family(r.root, coalesce(first_cancel, m->>'value'), now);
    RETURN 'accepted';
  END IF;
  -- Only now, since the nodes that could have carried out the first may have gone.
  IF first_cancel IS NOT NULL THEN RETURN 'accepted'; END IF;

  INSERT INTO mail (root, run, kind, id, sent_at, value) VALUES (r.root, r.id, m->>'kind', m->>'id', (m->>'sent_at')::float8, m->>'value');
  IF f.token IS NOT NULL THEN
    PERFORM hint('mail', session) FROM leases WHERE token = f.token;
  ELSIF m->>'kind' = 'cancel' THEN
    UPDATE families SET blocker = '${CANCEL_LANE}', width = NULL, lane = lane_of(needs, '${CANCEL_LANE}'), wake_at = NULL WHERE root = r.root;
    PERFORM hint('work', '');
  ELSIF f.lane IS NULL THEN
    UPDATE families SET lane = lane_of(needs, blocker), wake_at = NULL WHERE root = r.root;
    PERFORM hint('work', '');
  END IF;
  RETURN 'accepted';
END $$;

-- Each mailbox is counted once.
CREATE FUNCTION post_all(list jsonb, now float8) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  sizes jsonb := (SELECT jsonb_object_agg(id, (SELECT count(*) FROM mail WHERE run = given.id)
    + (SELECT count(*) FROM messages WHERE run = given.id AND value IS NOT NULL))
    FROM (SELECT DISTINCT m->>'run' AS id FROM jsonb_array_elements(list) AS m) AS given);
  letter record;
  receipts text[] := '{}';
BEGIN
  FOR letter IN SELECT m, row_number() OVER (PARTITION BY m->>'run' ORDER BY place) - 1 AS earlier
    FROM jsonb_array_elements(list) WITH ORDINALITY AS given (m, place) ORDER BY place
  LOOP
    receipts := receipts || post(letter.m, now, (sizes->(letter.m->>'run'))::bigint + letter.earlier);
  END LOOP;
  RETURN receipts;
END $$;

CREATE FUNCTION watch(list jsonb, my_session text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  wanted text;
  may_be_missing bool;
  r record;
BEGIN
  FOR wanted, may_be_missing IN SELECT * FROM jsonb_to_recordset(list) AS w (id text, may_be_missing bool) LOOP
    SELECT terms, outcome, settled_at INTO r FROM runs WHERE id = wanted;
    CONTINUE WHEN NOT FOUND AND may_be_missing;
    IF NOT FOUND OR r.settled_at IS NOT NULL AND NOT EXISTS (SELECT FROM families WHERE root = wanted) THEN
      INSERT INTO notices (session, run, terms, outcome) VALUES (my_session, wanted, r.terms, r.outcome);
    ELSE
      UPDATE runs SET watchers = watchers || my_session WHERE id = wanted AND my_session <> ALL (watchers);
    END IF;
  END LOOP;
END $$;
`;
