export { TestClock, type TestClockOptions } from './clock.js';
export { type DeliveryFields, type HandlerResult, runHandler, testDelivery } from './handlers.js';
export { Mailbox, type ReceivedMail } from './mailbox.js';
export { type PublishedMessage, published } from './published.js';
