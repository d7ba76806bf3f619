# npx batchyard serve --config examples/extension/config.yaml
queues:
  - { name: migrate, plugin: demo, threads: 2 }
web_extensions:
  ./accounts.js: { collection: accounts, queue: migrate }
