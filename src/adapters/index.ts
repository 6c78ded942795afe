export { type DrizzlePostgresTransaction, type DrizzleSqliteTransaction, fromDrizzle } from './drizzle.js';
export { fromKnex, type KnexTransaction } from './knex.js';
export { fromKysely, type KyselyTransaction } from './kysely.js';
export { fromPostgresJs, type PostgresJsTransaction } from './postgres-js.js';
export { fromPrisma, type Prisma8Transaction, type PrismaTransaction } from './prisma.js';
export { fromSequelize, type SequelizeTransaction } from './sequelize.js';
export { fromTypeOrm, type TypeOrmManager, type TypeOrmQueryRunner } from './typeorm.js';
