export type { Address } from './address.js';
export { email } from './email.js';
export type { Attachment, Mail } from './mail.js';
export type { EmailOptions, MailTemplates } from './options.js';
export type { Smtp, SmtpOptions } from './smtp.js';
