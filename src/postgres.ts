export type { PGliteLike } from './postgres/pglite-database';
export type { PoolLike } from './postgres/pool-database';
export { type PostgresStore, type PostgresStoreOptions, postgresStore } from './postgres/postgres-store';
