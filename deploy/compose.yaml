# Prometheus, a Pushgateway, Alertmanager and Grafana, with farm's alerts and dashboards: see docs/deploy.md.
#   GRAFANA_PASSWORD=... FARM_ALERT_URL=... docker compose -f deploy/compose.yaml up -d
# The ports are open to this machine only. FARM_BIND=ADDRESS opens the gateway, which has no login, and Grafana there.
name: farm

services:
  pushgateway:
    image: prom/pushgateway:v1.11.2
    command: [--persistence.file=/pushgateway/metrics, --persistence.interval=15s]
    ports: ["${FARM_BIND:-127.0.0.1}:9091:9091"]
    volumes: [pushgateway:/pushgateway]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=400d  # the default, 15 days, is too short for a trend of nights
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=  # it has no peers
    ports: ["127.0.0.1:9093:9093"]
    secrets: [alert_url]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  # It serves the runs folder, so it starts only with `--profile reports`, on the machine that has that folder.
  # It has no login. FARM_REPORT_BIND=ADDRESS opens it there.
  reports:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    profiles: [reports]
    entrypoint: [nginx, -c, /etc/farm/reports/nginx.conf]
    ports: ["${FARM_REPORT_BIND:-127.0.0.1}:8088:8088"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes:
      - ./reports:/etc/farm/reports:ro
      - type: bind
        source: ${FARM_RUNS_DIR:-/var/lib/farm/runs}
        target: /runs
        read_only: true
        bind: {create_host_path: false}  # Docker would make it root's, and the head could not write there
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/farm/dashboards/farm-fleet.json
    ports: ["${FARM_BIND:-127.0.0.1}:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/farm/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  alert_url:
    environment: FARM_ALERT_URL

volumes:
  pushgateway:
  prometheus:
  alertmanager:
  grafana:
