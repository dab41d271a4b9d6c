# Scrapes the Pushgateway that `farm submit --pushgateway` writes to, evaluates farm's alerts, and sends them on.
# compose.yaml uses it as it is. Elsewhere, change the targets to your gateway and your Alertmanager.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: pushgateway
    # Without this, farm's `job` label becomes `exported_job`, and simulated runs look like real ones.
    honor_labels: true
    static_configs:
      - targets: ["pushgateway:9091"]
