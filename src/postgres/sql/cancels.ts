/** The blocker of a family with a cancel in its mail. No hold or limit keeps a node from claiming it, to carry that out (G8). */
export const CANCEL_LANE = 'cancel';

/** Cancels that the server carries out itself, since no node has to, or none can. The caller has locked the family. */
export const CANCELS = `
-- A run that has woken keeps its last suspension, but goes back to that wait only for a cancel that is in its record.
CREATE FUNCTION has_nothing_to_unwind(family text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
  RETURN NOT EXISTS (SELECT FROM members_of(family)
    WHERE (outcome IS NOT NULL OR suspension IS NOT NULL AND (status = 'suspended' OR cancel IS NOT NULL)) IS TRUE);
END $$;

-- For one that no node has, and that has nothing to unwind.
CREATE FUNCTION cancel_family(family text, ending text, now float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  ids text[];
BEGIN
  WITH ended AS (
    UPDATE runs SET status = 'cancelled', state = 'cancelled', settled_at = now, outcome = ending,
      due_at = NULL, wake_at = NULL, suspension = NULL, cancel = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM members_of(family))) RETURNING id
  ) SELECT array_agg(id) INTO ids FROM ended;
  -- Its root may have settled before, and its watchers have yet to hear.
  PERFORM end_families(array_remove(ids, family) || family, NULL);
END $$;

-- The outcome of a cancel that has yet to be carried out, whether or not a node has put it in the record.
CREATE FUNCTION cancel_of(run_id text, recorded text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN coalesce(recorded, (SELECT value FROM mail WHERE run = run_id AND kind = 'cancel' LIMIT 1));
END $$;

-- The outcome of a cancel that a whole family has yet to carry out. A root that has settled leaves its children to unwind.
CREATE FUNCTION family_cancel_of(family text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT CASE WHEN r.settled_at IS NULL THEN cancel_of(r.id, r.cancel) WHEN r.status = 'cancelled' THEN r.outcome
    ELSE (SELECT min(cancel_of(m.id, m.cancel)) FROM members_of(family) AS m) END FROM runs AS r WHERE r.id = family);
END $$;

-- Nodes that claim runs are there, and none has all of these.
CREATE FUNCTION is_unserved(wanted text[]) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
  RETURN NOT coalesce((SELECT bool_or(needs @> wanted) FROM leases WHERE needs IS NOT NULL), true);
END $$;
`;
