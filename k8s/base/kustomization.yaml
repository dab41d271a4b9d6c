# All of farm but its monitoring, with no machines yet. Apply an overlay, not this: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - raycluster.yaml
  - cronjobs.yaml
  - pushgateway.yaml
  - reports.yaml
  - ../../deploy/reports
  - networkpolicies.yaml
