# A KubeRay cluster that farm can use, with one worker group. Copy the group for each arch that you have.
# The image needs a ROCm build of torch, amdsmi and farm; head and workers must share it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: farm
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"  # the head runs no cases
    template:
      spec:
        containers:
          - name: ray
            image: farm:0.1.0
  workerGroupSpecs:
    - groupName: gfx942
      replicas: 1
      minReplicas: 0
      maxReplicas: 1
      # Here, not in rayStartParams: the autoscaler reads these, and KubeRay (1.5.1 or later) refuses those.
      labels:
        farm/arch: gfx942
      template:
        spec:
          nodeSelector:
            amd.com/gpu.device-id: "74a1"  # MI300X
          containers:
            - name: ray
              image: farm:0.1.0
              env:
                - name: FARM_HOST  # results then name the machine, not the pod
                  valueFrom:
                    fieldRef:
                      fieldPath: spec.nodeName
              resources:
                limits:
                  amd.com/gpu: 8
