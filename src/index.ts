export type { QueueDefinition } from './admin/definitions.js';
export type { Deliveries, DeliveryPage, ListOptions, Redriven, WaitOptions } from './admin/deliveries.js';
export type { Erased, EraseFilter } from './admin/erase.js';
export type { DeliveryFilter } from './admin/filter.js';
export type { DeliveryItem, HistoryEntry } from './admin/items.js';
export type { QueueStatus, Queues, Routing } from './admin/queues.js';
export type {
  ScheduleDefinition,
  ScheduleItem,
  ScheduleListOptions,
  SchedulePage,
  Schedules,
} from './admin/schedules.js';
export type { Inspection, ScheduleStatus, Statistics, WorkerStatus } from './admin/statistics.js';
export type { TenantItem, TenantPage, TenantScope, TenantSettings, Tenants, TenantUpdate } from './admin/tenants.js';
export type { BatchHandler, Delivery, Handler, Json, Middleware } from './api/delivery.js';
export type { DataOf, DeliveryOf, Handlers, QueueSet, TopicOf, Topics } from './api/topics.js';
export type * from './api/transaction.js';
export { GiveUp, Outage, RetryAfter, Snooze, Throttled } from './api/verdicts.js';
export type { PoolUse } from './api/worker-report.js';
export { type ErrorCode, PostriderError } from './errors.js';
export type { DeliveryEvent, Events } from './events.js';
export type { Logger } from './log.js';
export type { OpenOptions } from './options.js';
export type { AttemptResponse } from './policy/attempt-log.js';
export type { Duration } from './policy/duration.js';
export type { Identifier } from './policy/names.js';
export type { Instant } from './policy/time.js';
export {
  type Message,
  Postrider,
  type PublishManyOptions,
  type PublishOptions,
  type RunDueOptions,
} from './postrider.js';
export type { MessageOptions } from './publishing/draft.js';
export { JsonText } from './publishing/json.js';
export type { ScheduleOptions } from './publishing/timetable.js';
export type { Published } from './publishing/write.js';
export type { Pull, Pulled, PullOptions, PullOutcome } from './pull/pull.js';
export type {
  DebounceOptions,
  DigestOptions,
  LimitOptions,
  PerWorkerOptions,
  QueueOptions,
  RetryOptions,
} from './queues/options.js';
export type { Database, PgPool } from './store/open.js';
export type { Cancelled, Skipped, State } from './store/reports.js';
export { type BatchOptions, batch } from './worker/batch.js';
export type { TaskContext, TaskOptions } from './worker/running/task.js';
export type { Health, HealthOptions } from './worker/upkeep/health.js';
export type { StopOptions, Worker, WorkOptions } from './worker/worker.js';
