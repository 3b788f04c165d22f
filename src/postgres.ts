export type { PGliteLike } from './postgres/database';
export type { PoolLike } from './postgres/pool-database';
export { type PostgresStore, type PostgresStoreOptions, postgresStore } from './postgres/postgres-store';
