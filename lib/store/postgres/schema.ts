/** What the function raises where each statement does not see the latest commits. */
export const WRONG_ISOLATION = "DM001";

/**
 * The SQL that Damper runs on first use: one table, and the function that commits to it.
 *
 * The function is one round trip, so a process that hangs can hold no lock. It locks what it checks and
 * what it writes, in one order, so commits that share no key do not wait for each other.
 */
export const SCHEMA: string = `CREATE TABLE IF NOT EXISTS damper_kv (
  key bytea PRIMARY KEY,
  value bytea NOT NULL,
  version uuid NOT NULL
);

CREATE OR REPLACE FUNCTION damper_commit(
  locks int[], check_keys bytea[], check_versions uuid[],
  deleted bytea[], set_keys bytea[], set_values bytea[], new_version uuid
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    RAISE 'damper_commit needs READ COMMITTED' USING ERRCODE = '${WRONG_ISOLATION}';
  END IF;
  -- A lock's last bit says whether its key is written.
  PERFORM CASE WHEN id & 1 = 1
    THEN pg_advisory_xact_lock(1145916754, id >> 1)
    ELSE pg_advisory_xact_lock_shared(1145916754, id >> 1) END FROM unnest(locks) AS id;
  IF EXISTS (
    SELECT FROM unnest(check_keys, check_versions) AS c (key, version)
    WHERE c.version IS DISTINCT FROM (SELECT s.version FROM damper_kv s WHERE s.key = c.key)
  ) THEN
    RETURN false;
  END IF;
  DELETE FROM damper_kv WHERE key = ANY (deleted);
  INSERT INTO damper_kv SELECT w.*, new_version FROM unnest(set_keys, set_values) AS w
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, version = excluded.version;
  RETURN true;
END $$;`;
