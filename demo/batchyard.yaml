# The instance that `npm run demo` starts. Its plugins only pretend to work.
data_dir: ../demo-data
shutdown_grace: 10s
log: { format: json }

plugins:
  - demo
  - name: migrate-mailbox
    description: Pretends to copy a mailbox to a new server
    module: ./plugins/migrate-mailbox.js
    parameters:
      - { name: mailbox, description: The address of the mailbox }
      - { name: messages, type: integer, default: 500, description: How many messages it holds }
      - { name: copied, type: integer, direction: out, description: How many were copied }

queues:
  - {
      name: mailboxes,
      plugin: migrate-mailbox,
      threads: 24,
      timeout: 10m,
      breaker: 10/1m,
      retention: 7d,
    }
  - { name: thumbnails, plugin: demo, threads: 6, max_attempts: 3, retry_delay: 20s, retention: 1d }
  - { name: webhooks, plugin: demo, threads: 4, rate_limit: 10/10s, retention: 1d }
  - { name: reports, plugin: demo, threads: 2, retention: 7d }
  - { name: cold-storage, plugin: demo, threads: 4, paused: true }

schedules:
  - key: usage-report
    description: Sums up the last minute
    queue: reports
    triggers: [{ cron: '0 * * * * ?' }]
    params: { sleep: 8000, steps: 8, lines: 200 }
  - key: nightly-clean-up
    queue: reports
    triggers: [{ cron: '0 30 2 * * ?', zone: Europe/Berlin }]
    params: { sleep: 60000, steps: 60 }
  - key: month-end-invoices
    queue: reports
    triggers: [{ cron: '0 0 18 LW * ?', zone: America/New_York }]
    params: { sleep: 30000, print: Invoices sent }
