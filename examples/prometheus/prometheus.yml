rule_files:
  - alerts.yml

scrape_configs:
  - job_name: batchyard
    scrape_interval: 30s
    # Every web process reports on the whole cluster, so scrape one, or their load balancer.
    static_configs:
      - targets: ['127.0.0.1:8080']
    # With `users` configured:
    # basic_auth:
    #   username: prometheus
    #   password_file: /etc/prometheus/batchyard-password
