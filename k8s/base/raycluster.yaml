# The standing Ray cluster: a head that keeps the runs, and a group of workers for each arch.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: farm
spec:
  rayVersion: 2.61.0
  # KubeRay makes a Secret named farm with a random auth_token, unless there is one, and gives it to Ray's pods.
  authOptions:
    mode: token
  # Or a new image would reach the CronJobs and not the cluster.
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
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: farm-runs}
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
                        values: ["74a0", "74a1", "74a2", "74a5", "74a8", "74a9", "74b5", "74b9", "74bd"]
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
                      - key: amd.com/gpu.device-id  # MI350X, MI355X, and their virtual functions
                        operator: In
                        values: ["75a0", "75a3", "75b0", "75b3"]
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
                        values: ["744c", "7448", "744a", "745e"]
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
