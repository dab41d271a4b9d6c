# Values for the Helm chart kube-prometheus-stack, whose Prometheus otherwise keeps 10 days, and loses even those when
# its pod moves. farm's dashboards show up to 30 days. See docs/kubernetes.md.
prometheus:
  prometheusSpec:
    retention: 90d
    retentionSize: 90GB  # the other metrics of a large cluster then shorten the history, and do not fill the volume
    storageSpec:
      volumeClaimTemplate:
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 100Gi}
