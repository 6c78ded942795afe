// Only compiled: what is not a transaction must not get past the compiler.
import type { BetterSQLite3Database } from 'drizzle-orm/better-sqlite3';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import type { Knex } from 'knex';
import type { Kysely } from 'kysely';
import type postgres from 'postgres';
import type { Sequelize } from 'sequelize';
import type { DataSource } from 'typeorm';
import * as adapters from '../../dist/adapters/index.js';
import type { Postrider, Published } from '../../dist/index.js';
import type { PrismaClient } from './generated/client.js';
import type { Prisma8 } from './prisma8.js';

declare function some<T>(): T;
const post = some<Postrider>();

// @ts-expect-error
adapters.fromDrizzle(some<NodePgDatabase>());
// @ts-expect-error
adapters.fromDrizzle(some<BetterSQLite3Database>());
// @ts-expect-error
adapters.fromKysely(some<Kysely<object>>());
// @ts-expect-error
adapters.fromKnex(some<Knex>());
// @ts-expect-error
adapters.fromPrisma(some<PrismaClient>());
// @ts-expect-error
adapters.fromPrisma(some<Prisma8>());
// @ts-expect-error
adapters.fromSequelize(some<Sequelize>());
// @ts-expect-error
adapters.fromTypeOrm(some<DataSource>());
// @ts-expect-error
adapters.fromPostgresJs(some<postgres.Sql>());

// @ts-expect-error It lacks its adapter.
post.publish('a', 1, { tx: some<Knex.Transaction>() });
// @ts-expect-error It lacks its adapter.
post.publish('a', 1, { tx: some<postgres.TransactionSql>() });

some<BetterSQLite3Database>().transaction((tx): Published => post.publish('a', 1, { tx: adapters.fromDrizzle(tx) }));
some<NodePgDatabase>().transaction((tx): Promise<Published> => post.publish('a', 1, { tx: adapters.fromDrizzle(tx) }));
some<PrismaClient>().$transaction((tx): Promise<Published> => post.publish('a', 1, { tx: adapters.fromPrisma(tx) }));
