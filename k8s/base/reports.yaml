# The report server in the head's pod. It is closed to all but Ray's own pods: use `kubectl port-forward`, or add the
# component reports-ingress.
apiVersion: v1
kind: Service
metadata:
  name: farm-reports
spec:
  selector: {farm/role: ray, ray.io/node-type: head}
  publishNotReadyAddresses: true  # the reports are most wanted when Ray is down
  ports:
    - {name: http, port: 8088, targetPort: 8088}
