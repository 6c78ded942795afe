# The shop's fan-out, with no code.
database: ${DATABASE_URL:-shop.db}

queues:
  # No destination: consumer.py pulls from it.
  authorize:
    subscribe: order/placed
    retry: { attempts: 5, delay: 2s }
    deadTopic: order/failed

  fulfilment:
    subscribe: order/paid
    webhook:
      url: ${WAREHOUSE_URL}
      signingSecret: ${WAREHOUSE_SECRET}

  thanks:
    subscribe: order/paid
    email: &mail
      smtp: ${SMTP_URL}
      from: shop@example.com
      to: "{{ data.email }}"
      subject: Thank you for order {{ key }}
      text: Your {{ data.item }} is on its way.

  promotions:
    subscribe: order/paid
    delay: ${PROMOTION_DELAY:-30m}
    cancelOn: order/refunded
    email:
      <<: *mail
      subject: Goes well with your {{ data.item }}
      text: Take a tenth off your next order.

  survey:
    subscribe: order/paid
    delay: ${SURVEY_DELAY:-3h}
    cancelOn: order/refunded
    email:
      <<: *mail
      subject: How was order {{ key }}?
      text: Reply and tell us.

  apology:
    subscribe: order/failed
    email:
      <<: *mail
      subject: Order {{ key }} did not go through
      text: Your card was not charged.
