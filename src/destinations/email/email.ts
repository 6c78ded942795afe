import { check } from '../../api/check.js';
import type { Delivery, Handler } from '../../api/delivery.js';
import { outsideId } from '../attempt.js';
import { Connections } from '../connections.js';
import { MailAttempt } from './attempt.js';
import { Evidence } from './evidence.js';
import { Failover } from './failover.js';
import { hasLiquid } from './liquid.js';
import { composedMail, type Mail, type Outgoing, outgoing } from './mail.js';
import { type EmailOptions, emailOptions } from './options.js';
import { compileMail } from './templates.js';

/**
 * A handler that sends each delivery as an e-mail. Wrong options and broken templates are refused at once.
 *
 * @example
 * post.work({
 *   thanks: email({ smtp, from: 'shop@example.com', to: '{{ data.email }}', subject: 'Thank you', text: '…' }),
 * });
 */
export function email<D extends Delivery = Delivery>(options: EmailOptions<D>): Handler<D> {
  const { smtp, timeout, suppressions, ...templates } = check(emailOptions, options, 'email()');
  const { compose } = options;
  const render = compileMail(templates);
  const senderVaries = hasLiquid(templates.returnPath ?? templates.from ?? '');
  const evidence = new Evidence();
  const connections = new Connections(
    () => new Failover([smtp].flat(), timeout),
    (servers) => servers.close(),
  );

  const build = async (delivery: D): Promise<Outgoing | undefined> => {
    let composed: Mail = {};
    if (compose) {
      const result = await compose(delivery);
      if (result === undefined || result === null) return undefined;
      composed = check(composedMail, result, 'The result of compose');
      // Composing may have outlasted the attempt, as when a newer sign-in code replaced this one.
      delivery.signal.throwIfAborted();
    }
    const fixedSender = !senderVaries && !composed.from && !composed.returnPath;
    return outgoing({ ...render(delivery), ...composed }, outsideId(delivery), fixedSender);
  };
  const handler = (delivery: D): Promise<void> =>
    connections.use((servers) =>
      new MailAttempt({ servers, evidence, suppressions }, delivery).run(() => build(delivery)),
    );
  return Object.assign(handler, { close: () => connections.close() });
}
