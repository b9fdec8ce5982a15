import { ENTRY } from './tables.js';

const MOST_NEWS = 5000;
/** A read that outlasts its lease would do so under the next too. Past this, the other claimed families go back unread. */
const MOST_CLAIMED_BYTES = 8_000_000;
export const PRUNED_AT_ONCE = 1000;

/** Large answers come only from these, which lock nothing: a node may freeze before it has read one. */
export const READS = `
CREATE FUNCTION head_of(r runs) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object('terms', r.terms, 'seq', r.seq, 'status', r.status, 'state', r.state, 'attempt', r.attempt, 'crashes', r.crashes,
  'due_at', r.due_at, 'wake_at', r.wake_at, 'started_at', r.started_at, 'settled_at', r.settled_at, 'suspension', r.suspension,
  'retried_as', CASE WHEN r.retried_as IS NOT NULL THEN (SELECT terms FROM runs WHERE id = r.retried_as AND seq > r.seq) END);

CREATE FUNCTION chunks_of(id text, after float8) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT chunk FROM progress
    WHERE run = id AND number >= least(after + 1, (SELECT coalesce(max(number), 0) FROM progress WHERE run = id))::bigint ORDER BY number);
END $$;

CREATE FUNCTION record_of(r runs, is_whole bool) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT is_whole THEN RETURN head_of(r) || jsonb_build_object('outcome', r.outcome, 'cancel', r.cancel); END IF;
  RETURN head_of(r) || jsonb_build_object('outcome', r.outcome, 'cancel', r.cancel, 'input', r.input,
    'steps', ARRAY(SELECT jsonb_build_array(path, status, details, value) FROM steps WHERE run = r.id ORDER BY seq),
    'messages', ARRAY(SELECT jsonb_build_array(number, id, sent_at, value) FROM messages WHERE run = r.id ORDER BY number),
    'unread', CASE WHEN r.settled_at IS NOT NULL THEN
      ARRAY(SELECT jsonb_build_array(0, id, sent_at, value) FROM mail WHERE run = r.id AND kind = 'message' ORDER BY seq + 0) END,
    'chunks', CASE WHEN r.started_at IS NOT NULL THEN chunks_of(r.id, 'infinity') END);
END $$;

CREATE FUNCTION read_runs(q jsonb) RETURNS json LANGUAGE plpgsql STABLE ${ENTRY} AS $$
BEGIN
  RETURN to_json(ARRAY(SELECT record_of(r, (q->>'isWhole')::bool) FROM runs AS r WHERE id = ANY (texts(q->'ids'))));
END $$;

CREATE FUNCTION read_progress(q jsonb) RETURNS json LANGUAGE plpgsql STABLE ${ENTRY} AS $$
BEGIN
  RETURN (SELECT json_build_object('isSettled', settled_at IS NOT NULL, 'chunks', chunks_of(id, (q->>'after')::float8)) FROM runs WHERE id = q->>'id');
END $$;

CREATE FUNCTION read_news(q jsonb) RETURNS json LANGUAGE plpgsql STABLE ${ENTRY} AS $$
DECLARE
  claimed constant text[] := texts(q->'roots');
  roots text[] := claimed;
  member record;
  latest text;
  whole jsonb;
  bytes bigint := 0;
  records jsonb[] := '{}';
  unread text[] := '{}';
BEGIN
  FOR member IN SELECT family, m FROM unnest(claimed) AS family, members_of(family) AS m ORDER BY min(m.seq) OVER (PARTITION BY family), m.seq LOOP
    IF bytes > ${MOST_CLAIMED_BYTES} AND member.family <> latest THEN
      unread := unread || (member.m).terms;
      CONTINUE;
    END IF;
    latest := member.family;
    whole := record_of(member.m, true);
    bytes := bytes + pg_column_size(whole);
    records := records || whole;
  END LOOP;
  IF q ? 'revisions' AND EXISTS (SELECT FROM mail) THEN roots := ARRAY(SELECT root FROM families WHERE token = q->>'token'); END IF;
  RETURN json_build_object(
    'runs', records, 'unread', unread,
    'mail', ARRAY(SELECT json_build_object('seq', m.seq, 'run', run, 'kind', kind, 'id', m.id, 'sent_at', sent_at, 'value', value)
      FROM mail AS m WHERE root = ANY (roots) AND (SELECT settled_at IS NULL FROM runs WHERE id = m.run) ORDER BY seq + 0),
    'notices', ARRAY(SELECT to_json(n) FROM notices AS n WHERE q ? 'revisions' AND session = q->>'session' ORDER BY seq LIMIT ${MOST_NEWS}),
    'values', ARRAY(SELECT to_json(v) FROM named_values AS v WHERE q ? 'revisions' AND q->'revisions'->key IS DISTINCT FROM to_jsonb(revision)));
END $$;

-- Planned anew each time, since the best index depends on which filters are given, and on how rare their values are.
CREATE FUNCTION list_runs(q jsonb) RETURNS json LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  in_state constant text := q->>'state';
  of_task constant text := q->>'task';
  with_tag constant text := q->>'tag';
  since constant float8 := coalesce(q->>'since', '-infinity');
  until constant float8 := coalesce(q->>'until', 'infinity');
  before_at constant float8 := coalesce(q->'before'->>'acceptedAt', 'infinity');
  before_seq constant bigint := coalesce(q->'before'->>'order', '0');
  most constant int := q->>'limit';
BEGIN
  RETURN to_json(ARRAY(SELECT head_of(r) FROM runs AS r
    WHERE (in_state IS NULL OR state = in_state) AND (of_task IS NULL OR task = of_task)
      AND (with_tag IS NULL OR tags @> ARRAY[with_tag] AND tags <> '{}')
      AND accepted_at >= since AND accepted_at < until AND (accepted_at, seq) < (before_at, before_seq)
    ORDER BY accepted_at DESC, seq DESC LIMIT most));
END $$;

CREATE FUNCTION census(q jsonb) RETURNS json LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off AS $$
BEGIN
  RETURN to_json(ARRAY(
    SELECT json_build_object('needs', needs, 'state', state, 'count', size, 'rootId', (SELECT terms FROM runs WHERE id = g.root),
      'isStranded', is_stranded, 'isServed', EXISTS (SELECT FROM leases AS l WHERE l.needs @> g.needs AND ends_at > server_now()))
    FROM (SELECT needs, sum(size) AS size, min(root) AS root, CASE WHEN token IS NOT NULL THEN 'leased' WHEN is_waiting THEN 'waiting'
        WHEN wake_at IS NOT NULL THEN 'delayed' ELSE 'queued' END AS state, is_stranded AND token IS NULL AS is_stranded
      FROM families GROUP BY 1, 4, 5) AS g));
END $$;

-- Which of these transactions have ended, and whether their runs exist. A savepoint may have undone one alone, and another run may have its id.
CREATE FUNCTION read_transactions(q jsonb) RETURNS json LANGUAGE plpgsql STABLE ${ENTRY} AS $$
BEGIN
  RETURN to_json(ARRAY(SELECT CASE WHEN pg_visible_in_snapshot(transaction, pg_current_snapshot())
      THEN EXISTS (SELECT FROM runs WHERE id = t.run AND terms = t.terms OFFSET 0) END
    FROM jsonb_to_recordset(q->'list') AS t (run text, terms text, transaction xid8)));
END $$;

-- Returns how many runs it deleted. A family is spared until it ends: its settled runs' holds cover their descendants.
CREATE FUNCTION prune(q jsonb) RETURNS int LANGUAGE plpgsql ${ENTRY} AS $$
DECLARE
  ids text[];
  up_to float8 := q->>'upTo';
BEGIN
  IF NOT pg_try_advisory_xact_lock(lock_of('prune')) THEN RETURN 0; END IF;
  ids := ARRAY(SELECT id FROM runs AS r WHERE settled_at <= up_to AND NOT EXISTS (SELECT FROM families WHERE root = coalesce(r.root, r.id) OFFSET 0)
    ORDER BY settled_at LIMIT least(${PRUNED_AT_ONCE}, (q->>'most')::float8) FOR UPDATE SKIP LOCKED);
  DELETE FROM runs WHERE id = ANY (ids);
  DELETE FROM steps WHERE run = ANY (ids);
  DELETE FROM messages WHERE run = ANY (ids);
  DELETE FROM mail WHERE run = ANY (ids);
  DELETE FROM progress WHERE run = ANY (ids);
  RETURN cardinality(ids);
END $$;

-- Deletes what has expired. Returns how many runs have settled, and when the newest that is not to be kept did.
CREATE FUNCTION tidy(q jsonb) RETURNS jsonb LANGUAGE plpgsql ${ENTRY} AS $$
DECLARE
  settled bigint;
BEGIN
  IF NOT pg_try_advisory_xact_lock(lock_of('tidy')) THEN RETURN '{"settled":0,"excessUpTo":null}'; END IF;
  DELETE FROM starts WHERE ends_at < least(server_now(), (q->>'now')::float8);
  DELETE FROM sessions WHERE session IN (SELECT session FROM sessions WHERE expires_at < server_now() FOR UPDATE SKIP LOCKED);
  DELETE FROM notices AS n WHERE NOT EXISTS (SELECT FROM sessions WHERE session = n.session);
  SELECT count(*) INTO settled FROM runs WHERE settled_at IS NOT NULL;
  RETURN jsonb_build_object('settled', settled, 'excessUpTo', CASE WHEN settled > (q->>'keep')::float8 THEN
    (SELECT settled_at FROM runs WHERE settled_at IS NOT NULL ORDER BY settled_at DESC OFFSET (q->>'keep')::bigint LIMIT 1) END);
END $$;
`;
