apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: farm-pushgateway
spec:
  selector:
    matchLabels: {farm/role: pushgateway}
  endpoints:
    - port: http
      interval: 30s
      # Without this, farm's `job` label becomes `exported_job`, and simulated runs look like real ones.
      honorLabels: true
      # Or every series would start anew with each restart of the gateway.
      metricRelabelings:
        - {action: labeldrop, regex: pod}
