# For the Prometheus Operator and Grafana's dashboard sidecar, as kube-prometheus-stack installs them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - servicemonitor.yaml
  - rules.yaml
  - ../../../deploy/grafana
configurations:
  - namespace-label.yaml
replacements:
  - source: {kind: Site, fieldPath: prometheus.labels}
    targets:
      - select: {group: monitoring.coreos.com}
        fieldPaths: [metadata.labels]
        options: {create: true}
