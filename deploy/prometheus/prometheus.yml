# Scrapes the Pushgateway that `farm submit --pushgateway` writes to. Change the target to yours.
scrape_configs:
  - job_name: pushgateway
    scrape_interval: 30s
    # Without this, farm's `job` label becomes `exported_job`, and simulated runs look like real ones.
    honor_labels: true
    static_configs:
      - targets: ["localhost:9091"]
