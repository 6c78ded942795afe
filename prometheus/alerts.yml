# Alert rules for Postrider's /metrics. Every server reports the whole store, so the rules take the maximum over a job.
# A label that ends in :* stands for a family of queues, such as customers' webhook endpoints. One of those being down or
# disabled is the customer's trouble, and raises nothing here. The label * stands for the queues past the first hundred.
groups:
  - name: postrider
    rules:
      - alert: PostriderUnserved
        expr: max by (job, queue) (postrider_unserved) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Deliveries are due in {{ $labels.queue }}, and no worker or consumer serves it.

      - alert: PostriderOutage
        expr: max by (job, queue) (postrider_outage{queue!~".*:[*]"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The destination of {{ $labels.queue }} is down. "postrider doctor" gives the cause.

      - alert: PostriderWideOutage
        expr: |
          max by (job, queue) (postrider_outage) >= 3
          and max by (job, queue) (postrider_outage) > max by (job, queue) (postrider_queues - postrider_paused) / 2
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Most destinations of {{ $labels.queue }} are down, so the fault may be on this side.

      - alert: PostriderBehind
        expr: |
          max by (job, queue) (postrider_oldest_due_age_seconds) > 900
          unless max by (job, queue) (postrider_paused{queue!~".*[*]"} + postrider_outage + postrider_unserved) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A delivery in {{ $labels.queue }} has been due for over 15 minutes.

      - alert: PostriderLongPause
        expr: |
          max by (job, queue) (postrider_oldest_due_age_seconds) > 3600
          and max by (job, queue) (postrider_paused{queue!~".*[*]"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} is paused, and a delivery has been due for over an hour."

      - alert: PostriderUndelivered
        expr: max by (job, queue, state) (increase(postrider_ended_total{state=~"dead|expired", queue!~".*:[*]"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Deliveries in {{ $labels.queue }} have ended as {{ $labels.state }}.

      - alert: PostriderLate
        expr: |
          histogram_quantile(0.95, max by (job, queue, le) (rate(postrider_attempt_lateness_seconds_bucket{queue!~".*:[*]"}[10m]))) > 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One attempt in twenty in {{ $labels.queue }} starts over a minute late.
