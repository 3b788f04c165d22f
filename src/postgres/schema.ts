import { GenkitChatError } from '../genkit/genkit-chat-error';
import { type Database, type Query, sqlStateOf } from './database';
import { ADDITIONS, MIGRATIONS } from './migrations';

/** Shorter than PostgreSQL's wait before it looks for a deadlock, so that a migration yields and no turn fails. */
const LOCK_TIMEOUT_MS = 300;
const LOCK_NOT_AVAILABLE = '55P03';
const MAX_ATTEMPTS = 10;

/** The same database, whose first use brings the tables up to date. A failed attempt is made again by the next use. */
export function migrated(database: Database): Database {
  let migrating: Promise<void> | undefined;

  function ready(): Promise<void> {
    migrating ??= bringUpToDate(database).catch((error: unknown) => {
      migrating = undefined;
      throw error;
    });
    return migrating;
  }

  return {
    query: (...statement) => ready().then(() => database.query(...statement)),
    transaction: (work) => ready().then(() => database.transaction(work)),
    listen: (channel, handlers) => database.listen(channel, handlers),
    close: () => database.close(),
  };
}

async function bringUpToDate(database: Database): Promise<void> {
  for (let attempt = 1; (await statementsDue(database.query)).length > 0; attempt++) {
    try {
      return await database.transaction((query) => migrate((sql, values) => query(sql, values, 'unlimited')));
    } catch (error) {
      if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE || attempt === MAX_ATTEMPTS) {
        throw error;
      }
    }
  }
}

async function migrate(query: Query): Promise<void> {
  // Instances that start together take turns.
  await query("select pg_advisory_xact_lock(hashtextextended('genkit_chat_schema', 0))");
  await query(`set local lock_timeout = ${LOCK_TIMEOUT_MS}`);
  for (const statement of await statementsDue(query)) {
    await query(statement);
  }
}

async function statementsDue(query: Query): Promise<string[]> {
  const version = await highestIn(query, 'genkit_chat_schema', 'version');
  if (version > MIGRATIONS.length) {
    const text = `The genkit_chat tables have version ${version}, and this release knows ${MIGRATIONS.length}. Upgrade genkit-chat-transport.`;
    throw new GenkitChatError('FAILED_PRECONDITION', text);
  }
  const additions = await highestIn(query, 'genkit_chat_additions', 'number');
  return [
    ...stepsAfter(version, MIGRATIONS, 'genkit_chat_schema'),
    ...stepsAfter(additions, ADDITIONS, 'genkit_chat_additions'),
  ];
}

function stepsAfter(done: number, steps: string[][], table: string): string[] {
  return done < steps.length ? [...steps.slice(done).flat(), `insert into ${table} values (${steps.length})`] : [];
}

async function highestIn(query: Query, table: string, column: string): Promise<number> {
  // Not `to_regclass`, whose cache may not know yet of the tables that another instance has just made.
  const tables = await query(
    'select 1 from pg_tables where tablename = $1 and schemaname = any(current_schemas(false))',
    [table],
  );
  const [row] =
    tables.length > 0 ? await query<{ highest: number }>(`select max(${column}) as highest from ${table}`) : [];
  return row?.highest ?? 0;
}
