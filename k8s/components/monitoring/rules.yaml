# Made from deploy/prometheus/alerts.yml by `python -m deploy.generate`. Edit that file, not this one.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: farm
spec:
  groups:
    - name: farm
      rules:
        # The newest address of the report server, which also has the runbook. It outlasts a gateway that is down.
        - record: farm:reports:timestamp_seconds
          expr: |
            topk(1, max by (reports_url) (
              last_over_time(farm_report_timestamp_seconds{job=~"farm|farm_qualify|farm_hunt", reports_url!=""}[8d])
              or last_over_time(farm_lost_run_timestamp_seconds{job=~"farm|farm_qualify|farm_hunt", reports_url!=""}[8d])
            ))

        - alert: FarmCasesFailing
          expr: sum by (job, suite, arch, kernel) (farm_cases{job="farm", verdict=~"mismatch|crashed|timeout|error|slow"}) > 0
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.suite }} on {{ $labels.arch }} has failing cases: {{ $value }}"
            description: "`farm show RUN` has the findings, and says whether the software or a card is to blame."
            run_id: &run_id >-
              {{ range printf "farm_report_timestamp_seconds{job=%q, suite=%q, arch=%q, kernel=%q}"
              $labels.job $labels.suite $labels.arch $labels.kernel | query }}{{ .Labels.run_id }}{{ end }}
            report_url: &report >-
              {{ range printf "farm_report_timestamp_seconds{job=%q, suite=%q, arch=%q, kernel=%q}"
              $labels.job $labels.suite $labels.arch $labels.kernel | query }}{{ if .Labels.reports_url
              }}{{ .Labels.reports_url }}/{{ .Labels.run_id }}/report.html{{ end }}{{ end }}
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmcasesfailing'

        # A hunt replays last night's findings. One that also fails a suite's case has its alert already.
        - alert: FarmHuntFailing
          expr: |
            max by (job, arch, kernel) (
              farm_hunt_cases{job=~"farm|farm_hunt", verdict="failed"} > 0
              unless ignoring (verdict) farm_hunt_cases_shared >= ignoring (verdict) farm_hunt_cases{verdict="failed"}
            )
          labels: {severity: warning}
          annotations:
            summary: "The hunt on {{ $labels.arch }} found failing cases of {{ $labels.kernel }}: {{ $value }}"
            description: "`farm show RUN` has the findings. Each later hunt tries them again, until they are fixed or known."
            run_id: >-
              {{ range printf "topk(1, farm_report_timestamp_seconds{job=%q, arch=%q, kernel=%q}
              and on (job, suite, arch, kernel) farm_hunt_cases{verdict='failed'} > 0)"
              $labels.job $labels.arch $labels.kernel | query }}{{ .Labels.run_id }}{{ end }}
            report_url: >-
              {{ range printf "topk(1, farm_report_timestamp_seconds{job=%q, arch=%q, kernel=%q}
              and on (job, suite, arch, kernel) farm_hunt_cases{verdict='failed'} > 0)"
              $labels.job $labels.arch $labels.kernel | query }}{{ if .Labels.reports_url
              }}{{ .Labels.reports_url }}/{{ .Labels.run_id }}/report.html{{ end }}{{ end }}
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmhuntfailing'

        - alert: FarmRegression
          expr: sum by (job, suite, arch, kernel) (farm_changes{job="farm", change="slower"}) > 0
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.suite }} on {{ $labels.arch }} has cases that got slower: {{ $value }}"
            description: "`farm show RUN` has the cases, and what changed in the environment. With `--baseline accepted`, it stays red until the speed is back or `farm accept RUN` accepts it."
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmregression'

        # The second half catches a single case, but needs a baseline. The first needs none, and sees a suite shrink.
        - alert: FarmCoverageLost
          expr: |
            (
              max by (job, suite, arch, kernel) (farm_cases_covered{job="farm"})
                < 0.95 * max by (job, suite, arch, kernel) (max_over_time(farm_cases_covered{job="farm"}[3d]))
              or on (job, suite, arch, kernel)
              max by (job, suite, arch, kernel) (farm_case_regressed{job="farm", change!~"slower|broken"})
            )
            unless on (job, suite, arch, kernel) farm_cases{job="farm", verdict="not_run"} > 0
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.suite }} on {{ $labels.arch }} tests less than it did"
            description: Cases became unsupported, fell back to another library or left the suite. `farm compare` the last two runs.
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmcoveragelost'

        - alert: FarmDeviceBad
          expr: min by (device, host, arch) (farm_device_healthy{job=~"farm|farm_qualify"}) == 0
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.device }} ({{ $labels.arch }}) is wrong, or slower than its peers"
            description: Keep it out with `--exclude-device {{ $labels.device }}`, and check it with `farm qualify --node {{ $labels.host }} --soak 10m`.
            run_id: >-
              {{ range printf "topk(1, farm_report_timestamp_seconds{job=~'farm|farm_qualify'}
              and on (job, suite, arch, kernel) farm_device_healthy{device=%q} == 0)"
              $labels.device | query }}{{ .Labels.run_id }}{{ end }}
            report_url: >-
              {{ range printf "topk(1, farm_report_timestamp_seconds{job=~'farm|farm_qualify'}
              and on (job, suite, arch, kernel) farm_device_healthy{device=%q} == 0)"
              $labels.device | query }}{{ if .Labels.reports_url
              }}{{ .Labels.reports_url }}/{{ .Labels.run_id }}/report.html{{ end }}{{ end }}
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmdevicebad'

        # A dead machine makes no run red while its arch has another. Only a qualify is sure to use every device.
        - alert: FarmDevicesMissing
          expr: |
            max by (job, suite, arch, kernel) (max_over_time(farm_devices{job="farm_qualify"}[8d]))
              - max by (job, suite, arch, kernel) (farm_devices{job="farm_qualify"} > 0) > 0
          labels: {severity: warning}
          annotations:
            summary: "The last qualify of {{ $labels.arch }} ran on fewer devices than the one before: {{ $value }} fewer"
            description: Look for the machine in `farm nodes`. If it was retired or excluded, this clears within 8 days.
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmdevicesmissing'

        # Whatever is red for a cause that the alerts above do not name.
        - alert: FarmRunIncomplete
          expr: |
            max by (job, suite, arch, kernel) (farm_cases{job=~"farm|farm_qualify", verdict="not_run"}) > 0
            or
            (
              max by (job, suite, arch, kernel) (farm_run_success{job=~"farm|farm_qualify|farm_hunt"}) == 0
              unless on (job, suite, arch, kernel) (
                farm_cases{job="farm", verdict=~"mismatch|crashed|timeout|error|slow"} > 0
                or farm_hunt_cases{verdict="failed"} > 0
                or farm_regressions > 0
                or farm_device_healthy == 0
              )
            )
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.suite }} on {{ $labels.arch }} did not run to a clean end (job {{ $labels.job }})"
            description: "`farm show RUN` has the cause and `farm nodes` the fleet; `farm resume RUN` runs the rest."
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmrunincomplete'

        # The submitter pushes this itself. It ends once the head pushes that run's results after all, or a later run's.
        - alert: FarmRunLost
          expr: |
            max by (job, suite) (farm_lost_run_timestamp_seconds{job=~"farm|farm_qualify|farm_hunt"})
            unless
            max by (job, suite) (farm_lost_run_timestamp_seconds) <= max by (job, suite) (farm_last_completion_timestamp_seconds)
          labels: {severity: critical}
          annotations:
            summary: "The run of {{ $labels.suite }} has no result: the head was unreachable or refused it (job {{ $labels.job }})"
            description: The scheduled job's log has the cause. Once `farm nodes` answers, `farm runs` says whether the run began.
            run_id: >-
              {{ range printf "farm_lost_run_timestamp_seconds{job=%q, suite=%q}"
              $labels.job $labels.suite | query }}{{ .Labels.run_id }}{{ end }}
            report_url: &all_reports '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/{{ end }}'
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmrunlost'

        - alert: FarmRunStuck
          expr: |
            time() - max by (job, suite) (
              farm_progress_last_result_timestamp_seconds{job=~"farm_progress|farm_qualify_progress|farm_hunt_progress"}
            ) > 3600
          labels: {severity: warning}
          annotations:
            summary: "The run of {{ $labels.suite }} has had no result for {{ $value | humanizeDuration }}"
            description: See `farm runs` and `farm nodes`. If the run was killed, `farm resume` or `farm publish` clears this.
            report_url: *all_reports
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmrunstuck'

        # A day, plus room for a slower night and a change of clocks.
        - alert: FarmNightlyStale
          expr: time() - max by (job, suite, arch, kernel) (farm_last_completion_timestamp_seconds{job="farm"}) > 28 * 3600
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.suite }} on {{ $labels.arch }} last ended {{ $value | humanizeDuration }} ago"
            description: Read the scheduled job's log. If only its push failed, `farm publish` its run; if it is retired, `farm publish --forget`.
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmnightlystale'

        - alert: FarmQualifyStale
          expr: time() - max by (job, suite, arch, kernel) (farm_last_completion_timestamp_seconds{job="farm_qualify"}) > 8 * 86400
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.arch }} devices were last qualified {{ $value | humanizeDuration }} ago"
            description: Read the weekly job's log. If it is retired, run `farm publish --forget job=farm_qualify`.
            run_id: *run_id
            report_url: *report
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmqualifystale'

        # The alerts above are silent when their series are missing.
        - alert: FarmNightlyAbsent
          expr: absent(farm_last_completion_timestamp_seconds{job="farm"})
          for: 1h
          labels: {severity: critical}
          annotations:
            summary: Prometheus has no nightly of farm's
            description: Check that the Pushgateway is up and scraped with honor_labels. Then `farm publish` the last nightly in `farm runs`, or start the first.
            report_url: *all_reports
            runbook_url: '{{ range query "farm:reports:timestamp_seconds" }}{{ .Labels.reports_url }}/runbook.html{{ else }}docs/runbook.md{{ end }}#farmnightlyabsent'
