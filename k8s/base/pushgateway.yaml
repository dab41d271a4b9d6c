apiVersion: apps/v1
kind: Deployment
metadata:
  name: farm-pushgateway
spec:
  replicas: 1
  strategy: {type: Recreate}  # two cannot share the file
  selector:
    matchLabels: {farm/role: pushgateway}
  template:
    metadata:
      labels: {farm/role: pushgateway}
    spec:
      serviceAccountName: farm
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pushgateway
          image: prom/pushgateway:v1.11.2
          # It holds the only copy that Prometheus can scrape until the next night.
          args: [--persistence.file=/data/metrics, --persistence.interval=15s]
          ports:
            - {name: http, containerPort: 9091}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: farm-pushgateway}
---
apiVersion: v1
kind: Service
metadata:
  name: farm-pushgateway
  labels: {farm/role: pushgateway}
spec:
  selector: {farm/role: pushgateway}
  ports:
    - {name: http, port: 9091, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: farm-pushgateway
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
