# Has the Prometheus Operator's Alertmanager send this namespace's alerts to the web hook in the Secret farm-alerts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - routing.yaml
replacements:
  - source: {kind: Site, fieldPath: prometheus.labels}
    targets:
      - select: {kind: AlertmanagerConfig}
        fieldPaths: [metadata.labels]
        options: {create: true}
