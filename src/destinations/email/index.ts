export type { Address } from './address.js';
export type { Attachment } from './attachments.js';
export { email } from './email.js';
export type { Mail } from './mail.js';
export type { EmailOptions, MailTemplates } from './options.js';
export type { Smtp, SmtpOptions } from './smtp.js';
export { type Suppression, type SuppressionFilter, type SuppressionOptions, Suppressions } from './suppressions.js';
