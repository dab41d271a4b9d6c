# The dashboards as ConfigMaps, with the label that Grafana's sidecar looks for. k8s/components/monitoring uses this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true  # or each change would leave an old copy of the dashboard behind
  labels:
    grafana_dashboard: "1"
configMapGenerator:
  - {name: farm-dashboard-fleet, files: [dashboards/farm-fleet.json]}
  - {name: farm-dashboard-performance, files: [dashboards/farm-performance.json]}
  - {name: farm-dashboard-devices, files: [dashboards/farm-devices.json]}
