# One group of NVIDIA workers in place of the AMD ones, as the overlay's site.yaml says.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: remove, path: /spec/workerGroupSpecs/4}
      - {op: remove, path: /spec/workerGroupSpecs/3}
      - {op: remove, path: /spec/workerGroupSpecs/2}
      - {op: remove, path: /spec/workerGroupSpecs/1}
      - {op: remove, path: /spec/workerGroupSpecs/0/template/spec/affinity}
      - {op: replace, path: /spec/workerGroupSpecs/0/template/spec/tolerations/0/key, value: nvidia.com/gpu}
replacements:
  - source: {kind: Site, fieldPath: archs}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.0.groupName
          - spec.workerGroupSpecs.0.labels.farm/arch
  - source: {kind: Site, fieldPath: workers.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths: [spec.workerGroupSpecs.0.replicas]
  - source: {kind: Site, fieldPath: workers.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths: [spec.workerGroupSpecs.0.template.spec.containers.0.resources]
  - source: {kind: Site, fieldPath: workers.nodeSelector}
    targets:
      - select: {kind: RayCluster}
        fieldPaths: [spec.workerGroupSpecs.0.template.spec.nodeSelector]
        options: {create: true}
