import type { Order, Services } from '../shop.js';
import { startCards } from './cards.js';
import { type Letter, startMail } from './mail.js';
import { startWarehouse } from './warehouse.js';

interface Listeners {
  onMail?: (letter: Letter) => unknown;
  onShip?: (order: Order) => void;
}

/** Starts the shop's outside world on loopback. It keeps nothing that it receives, so it can run without end. */
export async function startMocks({ onMail = () => {}, onShip = () => {} }: Listeners = {}) {
  const [cards, warehouse, mail] = await Promise.all([startCards(), startWarehouse(onShip), startMail(onMail)]);
  const services: Services = {
    smtp: mail.url,
    cards: cards.url,
    warehouse: { url: warehouse.url, signingSecret: warehouse.signingSecret },
  };
  return { services, cards, warehouse, stop: () => Promise.all([cards.stop(), warehouse.stop(), mail.stop()]) };
}
