# npm start -- --config config/example.yaml
# docs/configuration.md lists every key. Relative paths start at this file.
data_dir: ../data

plugins:
  - demo
  - name: checksum
    command: [sha256sum, --, '{{path}}']

queues:
  - name: checksums
    plugin: checksum
    threads: 8
