export { TestClock, type TestClockOptions } from './clock.js';
export { Mailbox, type ReceivedMail } from './mailbox.js';
