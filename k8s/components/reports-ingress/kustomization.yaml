# Opens the report server, and nothing else of the head, through the ingress controller that site.yaml names.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
replacements:
  - source: {kind: Site, fieldPath: reports.ingress.host}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [spec.rules.0.host, spec.tls.0.hosts.0]
  - source: {kind: Site, fieldPath: reports.ingress.className}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [spec.ingressClassName]
  - source: {kind: Site, fieldPath: reports.ingress.annotations}
    targets:
      - select: {kind: Ingress}
        fieldPaths: [metadata.annotations]
        options: {create: true}
  - source: {kind: Site, fieldPath: reports.ingress.namespace}
    targets:
      - select: {kind: NetworkPolicy, name: farm-reports}
        fieldPaths:
          - spec.ingress.0.from.0.namespaceSelector.matchLabels.[kubernetes.io/metadata.name]
