# For farm's pods, everything is closed in both directions but DNS and what is listed here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farm-closed
spec:
  podSelector:
    matchExpressions:
      - {key: farm/role, operator: Exists}
  policyTypes: [Ingress, Egress]
  egress:
    # To any address, since clusters keep their DNS in different places.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # Each receiver's own policy decides.
    - to:
        - podSelector:
            matchExpressions:
              - {key: farm/role, operator: In, values: [ray, pushgateway]}
---
# The CronJobs send FARM_NOTIFY's messages themselves. They run no kernel, and Ray's pods, which do, stay closed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farm-notify
spec:
  podSelector:
    matchLabels: {farm/role: submitter}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}  # not a cloud's metadata service
        - ipBlock: {cidr: "2000::/3"}
        - namespaceSelector: {}  # some network plugins match no pod by its address
      ports:
        - {port: 443}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farm-ray
spec:
  podSelector:
    matchLabels: {farm/role: ray}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {farm/role: ray}
    - from:
        - podSelector:
            matchLabels: {farm/role: submitter}
      ports:
        - {port: 8265}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farm-pushgateway
spec:
  podSelector:
    matchLabels: {farm/role: pushgateway}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
        - podSelector:
            matchLabels: {farm/role: submitter}
        - podSelector:
            matchLabels: {farm/role: ray, ray.io/node-type: head}
      ports:
        - {port: 9091}
