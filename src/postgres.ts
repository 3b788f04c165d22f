export type { PGliteLike, PoolLike } from './postgres/database';
export { type PostgresStore, postgresStore } from './postgres/postgres-store';
