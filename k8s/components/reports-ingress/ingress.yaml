apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: farm-reports
spec:
  ingressClassName: traefik
  tls:
    - {hosts: [farm.example.com], secretName: farm-reports-tls}
  rules:
    - host: farm.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: farm-reports, port: {name: http}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: farm-reports
spec:
  podSelector:
    matchLabels: {farm/role: ray, ray.io/node-type: head}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 8088}
