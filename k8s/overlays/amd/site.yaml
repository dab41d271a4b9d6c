# Your cluster's settings. kustomize copies them into the manifests; this object itself is never applied.
apiVersion: farm/v1
kind: Site
metadata:
  name: site
  annotations: {config.kubernetes.io/local-config: "true"}

# The archs that must run, with commas between. One that has no machine makes the night red.
archs: gfx942
# One worker on each machine. It asks for these resources, so give all the GPUs that a machine has.
# A change to any `resources` restarts the whole Ray cluster. A change to `machines` does not.
workers:
  gfx942:
    machines: 1
    resources: {requests: {cpu: 8}, limits: {amd.com/gpu: 8, memory: 128Gi}}
  gfx950:
    machines: 0
    resources: {requests: {cpu: 8}, limits: {amd.com/gpu: 8, memory: 128Gi}}
  gfx90a:
    machines: 0
    resources: {requests: {cpu: 8}, limits: {amd.com/gpu: 8, memory: 128Gi}}
  gfx1100:  # Navi 3
    machines: 0
    resources: {requests: {cpu: 2}, limits: {amd.com/gpu: 1, memory: 16Gi}}
  gfx1201:  # Navi 4
    machines: 0
    resources: {requests: {cpu: 2}, limits: {amd.com/gpu: 1, memory: 16Gi}}
# The groups that own the GPUs' device files on your machines: stat -c %g /dev/kfd /dev/dri/*
gpuGroupIds: [44, 110]
imagePullSecrets: [{name: farm-registry}]  # make this Secret only if your registry needs a login

timeZone: Etc/UTC
# `args` are flags of `farm submit` and `farm qualify`. Keep the two apart in time, or they share the GPUs.
nightly:
  schedule: 0 1 * * *
  deadlineSeconds: 23400  # it must leave room for the suites and then the hunt
  args: [--suite=all, --hunt=30m]
qualify:
  schedule: 0 12 * * 6
  deadlineSeconds: 36000
  args: [--suite=all, --soak=10m]

runs:
  storage: 100Gi
  prune: [--older-than=180d, --keep=10]  # flags of a daily `farm prune`

# The ports that the messages of the Secret farm-notify may go out to: those of web hooks and of mail.
notifyPorts: [{port: 443}, {port: 80}, {port: 587}, {port: 465}, {port: 25}]

reports:
  # Where your browser finds the reports. Messages, alerts and dashboards link there.
  url: http://127.0.0.1:8088  # kubectl -n farm port-forward service/farm-reports 8088
  ingress:  # only for the component reports-ingress
    host: farm.example.com
    className: traefik
    namespace: kube-system  # of the ingress controller's pods
    # The server has no login, so ask your controller for one here.
    annotations: {traefik.ingress.kubernetes.io/router.middlewares: farm-login@kubernetescrd}

prometheus:
  namespace: monitoring  # which may reach the Pushgateway
  labels: {release: kube-prometheus-stack}  # by which your Prometheus selects ServiceMonitors and rules
