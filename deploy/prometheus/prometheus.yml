# Scrapes the Pushgateway that `farm submit --pushgateway` writes to, and evaluates farm's alerts.
# compose.yaml uses it as it is. Elsewhere, change the target to your gateway.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: pushgateway
    # Without this, farm's `job` label becomes `exported_job`, and simulated runs look like real ones.
    honor_labels: true
    static_configs:
      - targets: ["pushgateway:9091"]
