export const SCHEMA_FILE = 'postrider.schema.json';

/** What `init` writes. */
export const STARTER = `# yaml-language-server: $schema=${SCHEMA_FILE}
#
# Run it with "postrider serve". Any value can hold \${NAME} or \${NAME:-default} from the environment,
# or from the file .env beside this one.

# An SQLite file, beside this one, or a postgres:// URL.
database: postrider.db

# Messages' secrets and endpoints' keys are encrypted with the variable POSTRIDER_SECRET_KEYS.
# To store them plainly instead, write "secretKeys: none".

server:
  # Only this machine can connect. 0.0.0.0 opens it to the network.
  host: 127.0.0.1
  port: 7678
  # POSTRIDER_TOKEN may do everything. These may do less: publish, consume or read.
  # tokens:
  #   - token: \${SHOP_TOKEN}
  #     scopes: [publish]

# Each queue gets its own delivery of every message that it subscribes to.
queues:
  # With no destination, a consumer pulls from it: POST /v1/queues/orders/claim.
  orders:
    # * is one level and > the rest. Quote a pattern that starts with *, > or !.
    subscribe: order/*
    retry: { attempts: 5, delay: 30s }

  # fulfilment:
  #   subscribe: order/paid
  #   webhook:
  #     url: https://warehouse.example.com/orders
  #     signingSecret: \${WAREHOUSE_SECRET}

  # survey:
  #   subscribe: order/paid
  #   delay: 3h
  #   cancelOn: order/refunded
  #   email:
  #     smtp: \${SMTP_URL}
  #     from: shop@example.com
  #     to: "{{ data.email }}"
  #     subject: How did we do?
  #     text: Tell us about order {{ key }}.

# schedules:
#   nightly:
#     cron: 0 3 * * *
#     timeZone: Europe/London
#     topic: report/due
`;
