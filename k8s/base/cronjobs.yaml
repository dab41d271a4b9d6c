# Each asks the head, follows the work, and ends with its exit code. The overlay's site.yaml fills in `args`.
apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: farm-nightly
    spec:
      schedule: 0 1 * * *
      <<: &once_at_a_time
        timeZone: Etc/UTC
        concurrencyPolicy: Forbid  # which does not see jobs started by hand; --no-overlap does
        startingDeadlineSeconds: 3600
        failedJobsHistoryLimit: 7
      jobTemplate:
        spec:
          activeDeadlineSeconds: 23400  # six hours, and the hunt
          backoffLimit: 0  # a red run is a result, and is not tried again
          template:
            metadata: &labels
              labels: {farm/role: submitter}
            spec:
              containers:
                - command: [farm, submit, --strict, --baseline=accepted, --arch=$(ARCHS), --wait-for-nodes=10m, --reconnect=10m, --no-overlap]
                  args: [--suite=all, --hunt=30m]
                  <<: &submitter
                    name: farm
                    image: farm
                    env:
                      - {name: ARCHS, value: gfx942}
                      - {name: FARM_ADDRESS, value: "http://farm-head-svc:8265"}
                      - {name: FARM_PUSHGATEWAY, value: "http://farm-pushgateway:9091"}
                      - name: RAY_AUTH_TOKEN
                        valueFrom: {secretKeyRef: {name: farm, key: auth_token}}
                      - {name: FARM_REPORT_URL, value: "http://127.0.0.1:8088"}
                      - name: FARM_NOTIFY
                        valueFrom: {secretKeyRef: {name: farm-notify, key: urls, optional: true}}
                      - {name: HOME, value: /tmp}
                    workingDir: /tmp
                    resources:
                      requests: {cpu: 250m, memory: 1Gi}
                      limits: {memory: 4Gi}
                    securityContext:
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
                    volumeMounts:
                      - {name: scratch, mountPath: /tmp}
                      - {name: files, mountPath: /files, readOnly: true}
              <<: &pod
                restartPolicy: Never
                serviceAccountName: farm
                terminationGracePeriodSeconds: 120  # to stop the run on the head, and report what it has
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  runAsGroup: 10001
                  seccompProfile: {type: RuntimeDefault}
                volumes:
                  - {name: scratch, emptyDir: {}}
                  - {name: files, configMap: {name: farm-files, optional: true}}

  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: farm-qualify
    spec:
      schedule: 0 12 * * 6
      <<: *once_at_a_time
      jobTemplate:
        spec:
          activeDeadlineSeconds: 36000
          backoffLimit: 0
          template:
            metadata: *labels
            spec:
              containers:
                - command: [farm, qualify, --strict, --arch=$(ARCHS), --wait-for-nodes=10m, --reconnect=10m, --no-overlap]
                  args: [--suite=all]
                  <<: *submitter
              <<: *pod

  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: farm-prune
    spec:
      schedule: 30 0 * * *
      <<: *once_at_a_time
      jobTemplate:
        spec:
          activeDeadlineSeconds: 1800
          backoffLimit: 0
          template:
            metadata: *labels
            spec:
              containers:
                - command: [farm, prune, --address=$(FARM_ADDRESS)]
                  args: [--older-than=180d]
                  <<: *submitter
              <<: *pod
