import { checkOptions, show } from '../base/check.js';
import { HoldfastError } from '../base/errors.js';
import { type Database, quoted } from './database.js';
import { A_SCHEMA, DEFAULT_SCHEMA } from './options.js';
import { CANCELS } from './sql/cancels.js';
import { CLAIMS } from './sql/claims.js';
import { CLUSTER } from './sql/cluster.js';
import { LEASES } from './sql/leases.js';
import { READS } from './sql/reads.js';
import { RECORDS } from './sql/records.js';
import { FORMAT, TABLES } from './sql/tables.js';

const OLDEST_SERVER = 14;

/** The SQL that makes a fleet's schema, for teams that run their own migrations. It does nothing where that has been done. */
export function postgresSchema(options: { readonly schema?: string } = {}): string {
  checkOptions('postgresSchema', options, { schema: A_SCHEMA });
  const { schema = DEFAULT_SCHEMA } = options;
  const hex = Buffer.from(schema).toString('hex');
  const name = /^\w+$/.test(schema) ? `'${schema}'` : `convert_from(decode('${hex}', 'hex'), 'UTF8')`;
  return `DO $holdfast$
DECLARE
  name constant text := ${name};
  former_path constant text := current_setting('search_path');
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended(name || '/schema', 0));
  IF EXISTS (SELECT FROM pg_tables WHERE schemaname = name AND tablename = 'meta') THEN RETURN; END IF;
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = name) THEN EXECUTE format('CREATE SCHEMA %I', name); END IF;
  PERFORM set_config('search_path', format('%I, pg_temp', name), true);
  EXECUTE $format_${FORMAT}$
${[TABLES, CLUSTER, RECORDS, CANCELS, CLAIMS, LEASES, READS].join('')}
  $format_${FORMAT}$;
  PERFORM set_config('search_path', former_path, true);
END $holdfast$;
`;
}

/** Makes the schema if it is missing and `mayMake`, and refuses a server or a schema that cannot be used. */
export async function prepareSchema(database: Database, mayMake: boolean): Promise<void> {
  const { schema } = database;
  const [server] = await database.probe<{
    version: string;
    encoding: string;
    isolation: string;
    exists: boolean;
  }>(
    `SELECT current_setting('server_version') AS version, current_setting('server_encoding') AS encoding,
      current_setting('transaction_isolation') AS isolation,
      EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'meta') AS exists`,
    [schema],
  );
  const { version = '', encoding, isolation, exists } = server ?? {};
  const refuse = (needs: string, has: unknown) => {
    throw new HoldfastError('UNSUPPORTED', `holdfast/postgres needs ${needs}, and this database has ${has}.`);
  };
  if (Number.parseInt(version, 10) < OLDEST_SERVER) refuse(`PostgreSQL ${OLDEST_SERVER} or later`, version);
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') refuse('the encoding UTF8', encoding);
  if (isolation !== 'read committed')
    refuse('a role whose default_transaction_isolation is read committed', isolation);
  if (!exists && !mayMake) {
    const message = `This database has no fleet in the schema ${show(schema)}: no node has started on it.`;
    throw new HoldfastError('INVALID_OPTION', message, { path: 'schema' });
  }
  if (!exists) await database.query(postgresSchema({ schema }));
  const [meta] = await database.query<{ format: unknown }>(
    `SELECT to_jsonb(m)->'format' AS format FROM ${quoted(schema)}.meta AS m`,
  );
  if (meta?.format === FORMAT) return;
  const message = `The schema ${show(schema)} is in format ${meta?.format ?? 'unknown'}, and this version of holdfast knows format ${FORMAT}.`;
  throw new HoldfastError('STORE_FORMAT', message);
}
