// The SQL that creates Damper's table and its function, in one schema.

/** The error code that `damper_commit` raises if the isolation level is not READ COMMITTED. */
export const WRONG_ISOLATION = "DM001";
/** Starts the comment of a table that was created in a known schema. */
export const TABLE_COMMENT = "Created by Damper";

/** Quotes the name of a schema or a role. */
export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Quotes a text, so that it can also stand inside a dollar-quoted block. */
export function literal(text: string): string {
  return `E'${text.replace(/['\\$]/g, (sign) => `\\x${sign.charCodeAt(0).toString(16)}`)}'`;
}

/**
 * The body of `damper_commit`. A commit is one round trip, so a hung process cannot hold a lock.
 * The function locks only the KV keys that it checks or writes, in a fixed order, so commits with
 * no KV key in common do not wait for each other.
 */
const COMMIT_BODY = `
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
    WHERE c.version IS DISTINCT FROM (SELECT s.version FROM %1$s s WHERE s.key = c.key)
  ) THEN
    RETURN false;
  END IF;
  DELETE FROM %1$s WHERE key = ANY (deleted);
  INSERT INTO %1$s SELECT w.*, new_version FROM unnest(set_keys, set_values) AS w
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, version = excluded.version;
  RETURN true;
END`;

/**
 * Returns one statement that creates what is missing, and takes away the rights that Postgres gives by
 * default. Running it again changes nothing, so rights that were granted since then stay.
 *
 * @param schema An SQL expression for the schema's name.
 * @param comment The comment for a new table.
 */
export function setUpSql(schema: string, comment: string = TABLE_COMMENT): string {
  return `DO $damper$
DECLARE
  home text := ${schema};
  kv text := quote_ident(home) || '.damper_kv';
  fn text := quote_ident(home) || '.damper_commit(int[], bytea[], uuid[], bytea[], bytea[], bytea[], uuid)';
  body text := format($body$${COMMIT_BODY} $body$, kv);
  who text;
BEGIN
  IF home IS NULL THEN
    RAISE 'No schema in the search_path exists. Create the schema for Damper first.';
  END IF;
  -- Two processes may start together.
  PERFORM pg_advisory_xact_lock(1145916754, -1);
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = home) THEN
    EXECUTE format('CREATE SCHEMA %I', home);
  END IF;
  IF NOT EXISTS (
    SELECT FROM pg_tables WHERE schemaname = home AND tablename = 'damper_kv'
  ) THEN
    EXECUTE format(
      'CREATE TABLE %s (key bytea PRIMARY KEY, value bytea NOT NULL, version uuid NOT NULL)', kv);
    EXECUTE format('COMMENT ON TABLE %s IS %L', kv, ${literal(comment)});
  ELSIF EXISTS (
    SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE nspname = home AND proname = 'damper_commit' AND strpos(prosrc, ' INTO ' || kv) > 0
  ) THEN
    RETURN;
  END IF;
  EXECUTE format('CREATE OR REPLACE FUNCTION %I.damper_commit(
    locks int[], check_keys bytea[], check_versions uuid[],
    deleted bytea[], set_keys bytea[], set_values bytea[], new_version uuid
  ) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS %L', home, body);

  -- Nobody keeps a right that came from ALTER DEFAULT PRIVILEGES.
  FOR who IN
    SELECT 'PUBLIC' UNION SELECT a.grantee::regrole::text
    FROM pg_class t, pg_default_acl d, aclexplode(d.defaclacl) a
    WHERE t.oid = kv::regclass AND d.defaclrole = t.relowner AND d.defaclobjtype = 'r'
      AND d.defaclnamespace IN (0, t.relnamespace) AND a.grantee NOT IN (0, t.relowner)
  LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', kv, who);
  END LOOP;
  -- Only the roles that can still write to the table may call the function.
  FOR who IN
    SELECT 'PUBLIC' UNION SELECT a.grantee::regrole::text FROM pg_proc p, aclexplode(p.proacl) a
    WHERE p.oid = fn::regprocedure AND a.grantee NOT IN (0, p.proowner)
  LOOP
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s CASCADE', fn, who);
  END LOOP;
  FOR who IN
    SELECT a.grantee::regrole::text FROM pg_class t, aclexplode(t.relacl) a
    WHERE t.oid = kv::regclass AND a.privilege_type = 'INSERT' AND a.grantee <> 0
  LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', fn, who);
  END LOOP;
END $damper$;`;
}

/**
 * The SQL that Damper runs before its first write, for your own migrations. It creates the table
 * `damper_kv` and the function `damper_commit` in the first schema of the `search_path`. Only their
 * owner can use them, until you grant them to another role.
 */
export const SCHEMA: string = setUpSql("current_schema()");
