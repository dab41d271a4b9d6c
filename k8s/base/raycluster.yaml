# The standing Ray cluster: a head that keeps the runs, and a group of workers for each arch.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: farm
  labels: {farm/role: ray}
spec:
  rayVersion: 2.61.0
  # KubeRay makes a Secret named farm with a random auth_token, unless there is one, and gives it to Ray's pods.
  authOptions:
    mode: token
  # Or a new image would reach the CronJobs and not the cluster, and a green night would vouch for the old one.
  # KubeRay then restarts every pod on any change to this spec but `replicas`. k8s/apply asks before it makes one.
  upgradeStrategy:
    type: Recreate
  headGroupSpec:
    # Whoever reaches port 8265 with the token can run any code here. From outside, use `kubectl port-forward`.
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams:
      num-cpus: "0"  # the head runs no cases
      disable-usage-stats: "true"
    template:
      metadata:
        labels: &labels
          farm/role: ray
      spec:
        serviceAccountName: farm
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          runAsGroup: 10001
          fsGroup: 10001
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: farm
            env:
              - {name: FARM_RUNS_DIR, value: /runs}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
            securityContext: &unprivileged
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: runs, mountPath: /runs}
          # In the head's pod, since one machine at a time can mount the runs. It has no probe, which could only make
          # the head unready.
          - name: reports
            image: nginxinc/nginx-unprivileged:1.28-alpine
            command: [nginx, -c, /etc/farm/reports/nginx.conf]
            resources:
              requests: {cpu: 10m, memory: 32Mi}
              limits: {memory: 128Mi}
            securityContext:
              <<: *unprivileged
              readOnlyRootFilesystem: true
            volumeMounts:
              - {name: runs, mountPath: /runs, readOnly: true}
              - {name: reports, mountPath: /etc/farm/reports, readOnly: true}
              - {name: reports-scratch, mountPath: /tmp}
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: farm-runs}
          - {name: reports, configMap: {name: farm-reports}}
          - {name: reports-scratch, emptyDir: {}}
  workerGroupSpecs:
    - groupName: gfx942
      replicas: 0
      # Here, not in rayStartParams, where KubeRay refuses them. Each worker checks its GPU against this.
      labels: {farm/arch: gfx942}
      rayStartParams: {}
      template:
        metadata: {labels: *labels}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: amd.com/gpu.device-id  # MI300A, MI300X, MI308X, MI325X, and their virtual functions
                        operator: In
                        values: ["74a0", "74a1", "74a2", "74a5", "74a8", "74a9", "74b5", "74b6", "74b9", "74bc", "74bd"]
                  # On a machine with two models of GPU, such as an integrated one, the labeller puts each id in a key.
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a0, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a1, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a2, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a5, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a8, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74a9, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74b5, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74b6, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74b9, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74bc, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.74bd, operator: Exists}]
          <<: &worker
            serviceAccountName: farm
            securityContext:
              runAsNonRoot: true
              runAsUser: 10001
              runAsGroup: 10001
              supplementalGroups: []
              seccompProfile: {type: RuntimeDefault}
            # Not the taints of AMD's operator, which mark a card that is sick or being partitioned.
            tolerations:
              - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray
                image: farm
                env:
                  - name: FARM_HOST  # results then name the machine, not the pod
                    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
                  - name: RAY_worker_niceness  # at Ray's 15, any busy process starves the one being timed
                    value: "0"
                # No limit on CPU: a throttled host would show as a slower GEMM.
                resources:
                  requests: {cpu: "8"}
                  limits: {amd.com/gpu: 8, memory: 128Gi}
                securityContext: *unprivileged
    - groupName: gfx950
      replicas: 0
      labels: {farm/arch: gfx950}
      rayStartParams: {}
      template:
        metadata: {labels: *labels}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: amd.com/gpu.device-id  # MI350X, MI350P, MI355X, and their virtual functions
                        operator: In
                        values: ["75a0", "75a3", "75a8", "75b0", "75b3", "75b8"]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75a0, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75a3, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75a8, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75b0, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75b3, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.75b8, operator: Exists}]
          <<: *worker
    - groupName: gfx90a
      replicas: 0
      labels: {farm/arch: gfx90a}
      rayStartParams: {}
      template:
        metadata: {labels: *labels}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: amd.com/gpu.device-id  # MI250X, MI250, MI210
                        operator: In
                        values: ["7408", "740c", "740f", "7410"]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7408, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.740c, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.740f, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7410, operator: Exists}]
          <<: *worker
    - groupName: gfx1100
      replicas: 0
      labels: {farm/arch: gfx1100}
      rayStartParams: {}
      template:
        metadata: {labels: *labels}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: amd.com/gpu.device-id  # Navi 3: RX 7900, W7900, W7800
                        operator: In
                        values: ["7448", "7449", "744a", "744b", "744c", "745e"]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7448, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7449, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.744a, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.744b, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.744c, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.745e, operator: Exists}]
          <<: *worker
    - groupName: gfx1201
      replicas: 0
      labels: {farm/arch: gfx1201}
      rayStartParams: {}
      template:
        metadata: {labels: *labels}
        spec:
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: amd.com/gpu.device-id  # Navi 4: RX 9070, R9700
                        operator: In
                        values: ["7550", "7551"]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7550, operator: Exists}]
                  - matchExpressions: [{key: amd.com/gpu.device-id.7551, operator: Exists}]
          <<: *worker
---
# Only the head mounts it: workers send their results through Ray.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: farm-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
