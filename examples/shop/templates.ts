import type { MailTemplates } from 'postrider/email';

const letter = (subject: string, text: string): MailTemplates => ({
  from: '{{ data.store | capitalize }} <shop@example.com>',
  to: '{{ data.email }}',
  subject,
  text,
});

export const thanks = letter('Thank you for your order', 'Your {{ data.item }} is on its way (order {{ data.id }}).');
export const promotion = letter('10% off your next order', 'You bought a {{ data.item }}. Take 10% off another.');
export const survey = letter('How did we do?', 'Tell us what you think of your {{ data.item }}.');
export const code = letter('Your sign-in code', 'Your code is {{ secret.code }}');
export const reset = letter('Reset your password', 'Choose a new password at {{ secret.link }}');
export const newsletter = letter('This week in the shop', 'There is news at {{ data.store | capitalize }}.');
