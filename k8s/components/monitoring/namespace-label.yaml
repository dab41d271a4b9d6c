# Tells kustomize to put the overlay's namespace into each rule's labels too. Alertmanager routes on that label.
namespace:
  - {kind: PrometheusRule, path: "spec/groups[]/rules[]/labels/namespace", create: true}
