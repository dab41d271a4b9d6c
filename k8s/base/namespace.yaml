apiVersion: v1
kind: Namespace
metadata:
  name: farm
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It has no role, and no pod gets its token: nothing in farm talks to Kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: farm
automountServiceAccountToken: false
