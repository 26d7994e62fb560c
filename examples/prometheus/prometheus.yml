# Scrapes a miniplane on its default port. Beside this file put ca.crt, a copy of $MINIPLANE_CACERT,
# and token, which holds $MINIPLANE_TOKEN.
global:
  scrape_interval: 1s
scrape_configs:
- job_name: miniplane
  scheme: https
  tls_config: {ca_file: ca.crt}
  authorization: {credentials_file: token}
  static_configs:
  - targets: ["127.0.0.1:6443"]
- job_name: pods
  metrics_path: /metrics/pods
  scheme: https
  tls_config: {ca_file: ca.crt}
  authorization: {credentials_file: token}
  static_configs:
  - targets: ["127.0.0.1:6443"]
# A part that runs as its own process serves its counters at its --metrics-listen:
- job_name: parts
  static_configs:
  - targets: ["127.0.0.1:10251"]
