# Copies what every site sets from the overlay's site.yaml to where it is needed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: {kind: Site, fieldPath: archs}
    targets:
      - select: {kind: CronJob}
        fieldPaths:
          - spec.jobTemplate.spec.template.spec.containers.0.env.[name=ARCHS].value
  - source: {kind: Site, fieldPath: timeZone}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.timeZone]
  - source: {kind: Site, fieldPath: nightly.schedule}
    targets:
      - select: {kind: CronJob, name: farm-nightly}
        fieldPaths: [spec.schedule]
  - source: {kind: Site, fieldPath: nightly.deadlineSeconds}
    targets:
      - select: {kind: CronJob, name: farm-nightly}
        fieldPaths: [spec.jobTemplate.spec.activeDeadlineSeconds]
  - source: {kind: Site, fieldPath: nightly.args}
    targets:
      - select: {kind: CronJob, name: farm-nightly}
        fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.args]
  - source: {kind: Site, fieldPath: qualify.schedule}
    targets:
      - select: {kind: CronJob, name: farm-qualify}
        fieldPaths: [spec.schedule]
  - source: {kind: Site, fieldPath: qualify.deadlineSeconds}
    targets:
      - select: {kind: CronJob, name: farm-qualify}
        fieldPaths: [spec.jobTemplate.spec.activeDeadlineSeconds]
  - source: {kind: Site, fieldPath: qualify.args}
    targets:
      - select: {kind: CronJob, name: farm-qualify}
        fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.args]
  - source: {kind: Site, fieldPath: runs.prune}
    targets:
      - select: {kind: CronJob, name: farm-prune}
        fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.args]
  - source: {kind: Site, fieldPath: runs.storage}
    targets:
      - select: {kind: PersistentVolumeClaim, name: farm-runs}
        fieldPaths: [spec.resources.requests.storage]
  - source: {kind: Site, fieldPath: prometheus.namespace}
    targets:
      - select: {kind: NetworkPolicy, name: farm-pushgateway}
        fieldPaths:
          - spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]
  - source: {kind: Site, fieldPath: imagePullSecrets}
    targets:
      - select: {kind: ServiceAccount}  # Kubernetes copies them from there to each pod
        fieldPaths: [imagePullSecrets]
        options: {create: true}
  - source: {kind: Site, fieldPath: notifyPorts}
    targets:
      - select: {kind: NetworkPolicy, name: farm-notify}
        fieldPaths: [spec.egress.0.ports]
  - source: {kind: Site, fieldPath: reports.url}
    targets:
      - select: {kind: CronJob}
        fieldPaths:
          - spec.jobTemplate.spec.template.spec.containers.0.env.[name=FARM_REPORT_URL].value
