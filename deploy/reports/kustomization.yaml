# The report server's files as a ConfigMap. k8s/base uses this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true  # a new name would change the head's pod, and so restart the Ray cluster
configMapGenerator:
  - {name: farm-reports, files: [nginx.conf, index.html, runbook.html]}
