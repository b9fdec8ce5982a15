import { CANCEL_LANE } from './cancels.js';

/** How many families one claim wakes, and how many of a lane it sets aside. */
const MOST_WOKEN = 1000;
const MOST_SET_ASIDE = 5000;

/**
 * A claim reads the head of each lane, so its cost does not depend on how many families wait behind holds and limits.
 * It is no barrier: what it takes passes the node's own gate, and no hold is confirmed before every node has answered.
 */
export const CLAIMS = `
-- The hold or limit that leaves a node no room for a family. One that has begun may only be resuming, which no rate counts.
CREATE FUNCTION blocker_of(root text, reaches text[], barred text[], full_rates jsonb) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  reach text;
  rate text;
BEGIN
  FOREACH reach IN ARRAY reaches LOOP
    IF reach = ANY (barred) THEN RETURN reach; END IF;
    rate := coalesce(rate, full_rates->>reach);
  END LOOP;
  IF rate IS NULL THEN RETURN NULL; END IF;
  RETURN (SELECT CASE WHEN started_at IS NULL THEN rate END FROM runs WHERE id = blocker_of.root);
END $$;

CREATE FUNCTION claim(q jsonb, my_token text, now float8) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  want constant int := q->>'want';
  mine constant text[] := texts(q->'needs');
  -- For a hold or a limit: how many more this node takes, and the lane's width.
  room constant jsonb := q->'room';
  barred constant text[] := ARRAY(SELECT key FROM jsonb_each(room) WHERE (value->>0)::int = 0);
  -- By the reach of its tag: a rate that has no room.
  full_rates constant jsonb := coalesce(q->'fullRates', '{}');
  suspects constant text[] := barred || ARRAY(SELECT jsonb_object_keys(full_rates));
  head families;
  this_lane text := '';
  share int;
  candidates text[] := '{}';
  taken text[];
  blockers text[] := '{}';
  strangers text[] := '{}';
  has_more bool := false;
BEGIN
  taken := ARRAY(SELECT root FROM families WHERE wake_at <= now ORDER BY wake_at LIMIT ${MOST_WOKEN} FOR UPDATE SKIP LOCKED);
  IF taken <> '{}' THEN
    UPDATE families SET lane = lane_of(needs, blocker), wake_at = NULL WHERE root = ANY (taken);
    UPDATE runs SET state = 'queued' WHERE id = ANY (taken) AND (state IN ('delayed', 'retrying')) IS TRUE;
  END IF;

  LOOP
    SELECT * INTO head FROM families WHERE lane > this_lane ORDER BY lane, rank, arrival LIMIT 1;
    EXIT WHEN NOT FOUND;
    this_lane := head.lane;
    IF NOT head.needs <@ mine THEN
      strangers := strangers || head.needs;
      CONTINUE;
    END IF;
    share := least(4 * want + 1, coalesce((room->head.blocker->>0)::int, head.width));
    IF head.blocker = '${CANCEL_LANE}' THEN
      candidates := candidates || ARRAY(SELECT root FROM families WHERE lane = this_lane ORDER BY rank, arrival LIMIT share);
      CONTINUE;
    END IF;
    IF head.blocker IS NOT NULL THEN blockers := blockers || head.blocker; END IF;
    CONTINUE WHEN share = 0;
    IF EXISTS (SELECT FROM (SELECT root, reaches FROM families WHERE lane = this_lane ORDER BY rank, arrival LIMIT share) AS f
      WHERE reaches && suspects AND blocker_of(root, reaches, barred, full_rates) IS NOT NULL)
    THEN
      taken := ARRAY(SELECT root FROM families WHERE lane = this_lane ORDER BY rank, arrival LIMIT ${MOST_SET_ASIDE} FOR UPDATE SKIP LOCKED);
      UPDATE families SET (blocker, width, lane) = (
        SELECT reach, (room->reach->>1)::int, lane_of(needs, reach) FROM blocker_of(root, reaches, barred, full_rates) AS reach)
      WHERE root = ANY (taken) AND reaches && suspects AND blocker_of(root, reaches, barred, full_rates) IS NOT NULL;
      has_more := true;
    END IF;
    candidates := candidates || ARRAY(
      SELECT root FROM (SELECT root, reaches FROM families WHERE lane = this_lane ORDER BY rank, arrival LIMIT share) AS f
      WHERE NOT reaches && suspects OR blocker_of(root, reaches, barred, full_rates) IS NULL);
  END LOOP;

  taken := '{}';
  IF want > 0 AND candidates <> '{}' THEN
    taken := ARRAY(SELECT root FROM families WHERE root = ANY (candidates) AND (lane IS NOT NULL) IS TRUE
      ORDER BY rank, arrival LIMIT want FOR UPDATE SKIP LOCKED);
    UPDATE families SET token = my_token, lane = NULL, blocker = NULL, width = NULL WHERE root = ANY (taken);
  END IF;
  RETURN jsonb_build_object('roots', taken, 'hasMore', has_more OR cardinality(candidates) > cardinality(taken),
    'blockers', blockers, 'strangers', strangers, 'nextAt', (SELECT wake_at FROM families WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT 1));
END $$;

-- Places and starts under limits, for the whole fleet (G17). A node says what it has, and asks for more.
CREATE FUNCTION permit(q jsonb, my_token text, my_session text, now float8) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  -- By name: its units, and a rate's window.
  held jsonb := q->'held';
  -- By name: the rank of the first ask that was refused for it. Later ones of other nodes leave it room.
  my_wants jsonb := '{}';
  kept jsonb := '{}';
  used_elsewhere jsonb := '{}';
  others jsonb;
  ask jsonb;
  need record;
  full_name text;
  used bigint;
  oldest float8;
  retry_at float8;
  grants_left int := q->>'most';
  answers jsonb[] := '{}';
  before leases;
BEGIN
  PERFORM pg_advisory_xact_lock(lock_of('permits'));
  now := coalesce(now, server_now());
  INSERT INTO starts SELECT name, now, now + per_ms, units FROM jsonb_to_recordset(q->'starts') AS s (name text, per_ms float8, units int);
  SELECT coalesce(jsonb_agg(jsonb_build_array(permits, wants)), '[]') INTO others FROM leases WHERE token <> my_token;
  FOR ask IN SELECT jsonb_array_elements(q->'asks') LOOP
    IF grants_left = 0 AND NOT (ask->>'is_free')::bool THEN
      answers := answers || 'null'::jsonb;
      CONTINUE;
    END IF;
    full_name := NULL;
    FOR need IN SELECT * FROM jsonb_to_recordset(ask->'needs') AS n (name text, allowed float8, per_ms float8) LOOP
      IF NOT used_elsewhere ? need.name THEN
        SELECT coalesce(sum(units), 0), min(at) INTO used, oldest FROM starts WHERE name = need.name AND at > now - need.per_ms;
        SELECT used + coalesce(sum((other->0->need.name->>0)::int), 0) INTO used FROM jsonb_array_elements(others) AS other;
        used_elsewhere := used_elsewhere || jsonb_build_object(need.name, jsonb_build_array(used, coalesce(oldest, now) + need.per_ms));
      END IF;
      SELECT count(*) INTO used FROM jsonb_array_elements(others) AS other WHERE other->1->need.name < ask->'rank';
      CONTINUE WHEN used + (used_elsewhere->need.name->>0)::bigint + coalesce((held->need.name->>0)::int, 0) + (kept ? need.name)::int < need.allowed;
      full_name := need.name;
      retry_at := least(retry_at, (used_elsewhere->need.name->>1)::float8);
      EXIT;
    END LOOP;
    answers := answers || coalesce(to_jsonb(full_name), 'true');
    IF full_name IS NULL THEN
      grants_left := grants_left - (NOT (ask->>'is_free')::bool)::int;
      -- An ask needs nothing once its limits have been removed.
      SELECT held || coalesce(jsonb_object_agg(name, jsonb_build_array(coalesce((held->name->>0)::int, 0) + 1, per_ms)), '{}') INTO held
      FROM jsonb_to_recordset(ask->'needs') AS n (name text, per_ms float8);
    ELSIF (ask->>'insists')::bool THEN
      SELECT jsonb_object_agg(name, ask->'rank') INTO ask FROM jsonb_to_recordset(ask->'needs') AS n (name text);
      kept := kept || ask;
      my_wants := ask || my_wants;
    ELSE
      my_wants := jsonb_build_object(full_name, ask->'rank') || my_wants;
    END IF;
  END LOOP;
  SELECT * INTO before FROM leases WHERE token = my_token;
  UPDATE leases SET permits = held, wants = my_wants WHERE token = my_token;
  IF EXISTS (SELECT FROM jsonb_array_elements(others) AS other, jsonb_object_keys(other->1) AS name
    WHERE (before.permits->name->>0)::int > coalesce((held->name->>0)::int, 0) OR before.wants->name < coalesce(my_wants->name, '{}'))
  THEN PERFORM hint('permits', my_session); END IF;
  RETURN jsonb_build_object('answers', answers, 'retryInMs', retry_at - now);
END $$;
`;
