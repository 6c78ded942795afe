import type { Intervention } from '../../policy/attempt-log.js';

const path = (name: Intervention): string => `char(36) || '.${name}'`;

/** `log` with the JSON text `step` as a field, in place of an earlier one of that name. A damaged log starts afresh. */
export const withIntervention = (log: string, name: Intervention, step: string): string =>
  `json_set(iif(json_valid(${log}), ${log}, '{"history":[]}'), ${path(name)}, json(${step}))`;

/** The step of this name that `withIntervention` has added to `log`, or else null. */
export const interventionOf = (log: string, name: Intervention): string =>
  `iif(json_valid(${log}), ${log} -> (${path(name)}), null)`;
