import type { Intervention } from '../../../policy/attempt-log.js';

const field = (name: Intervention): string => `',"${name}":'`;

/** `log` with the JSON text `step` as its last field, in place of an earlier one of that name. Null if `step` is. */
export const withIntervention = (log: string, name: Intervention, step: string): string =>
  `coalesce(split_part(left(${log}, -1), ${field(name)}, 1), '{"history":[]') || ${field(name)} || ${step} || '}'`;

/** The step that `withIntervention` last added to `log`, if it has this name, or else null. */
export const interventionOf = (log: string, name: Intervention): string =>
  `nullif(split_part(left(${log}, -1), ${field(name)}, 2), '')`;
