# Sizes the AMD worker groups as the overlay's site.yaml says.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: {kind: Site, fieldPath: gpuGroupIds}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.*.template.spec.securityContext.supplementalGroups
  - source: {kind: Site, fieldPath: workers.gfx942.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx942].replicas
  - source: {kind: Site, fieldPath: workers.gfx942.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx942].template.spec.containers.0.resources
  - source: {kind: Site, fieldPath: workers.gfx950.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx950].replicas
  - source: {kind: Site, fieldPath: workers.gfx950.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx950].template.spec.containers.0.resources
  - source: {kind: Site, fieldPath: workers.gfx90a.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx90a].replicas
  - source: {kind: Site, fieldPath: workers.gfx90a.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx90a].template.spec.containers.0.resources
  - source: {kind: Site, fieldPath: workers.gfx1100.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx1100].replicas
  - source: {kind: Site, fieldPath: workers.gfx1100.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx1100].template.spec.containers.0.resources
  - source: {kind: Site, fieldPath: workers.gfx1201.machines}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx1201].replicas
  - source: {kind: Site, fieldPath: workers.gfx1201.resources}
    targets:
      - select: {kind: RayCluster}
        fieldPaths:
          - spec.workerGroupSpecs.[groupName=gfx1201].template.spec.containers.0.resources
