# `batchyard serve` reads this file. Relative paths start at its folder.

# With no mongohost, Batchyard runs a MongoDB of its own and keeps the data in data_dir.
# mongohost: mongodb://127.0.0.1:27017
data_dir: data

plugins:
  # A module's function is called once for each task.
  - name: hello
    module: ./plugins/hello.mjs

  # A command runs with no shell. {{path}} is the task's param of that name.
  - name: checksum
    command: [sha256sum, --, '{{path}}']

  # Comes with Batchyard: it sleeps, prints and fails as its params say.
  - demo

# Created if they are missing. After that, change them in the console or with update-queue.
queues:
  - name: hello
    plugin: hello
    threads: 4
