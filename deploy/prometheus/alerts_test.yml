# promtool test rules deploy/prometheus/alerts_test.yml
# Each test lists every alert that fires, so a false alarm fails it too. The clock starts at 0.
rule_files: [alerts.yml]
evaluation_interval: 4m

tests:
  - name: a green nightly is quiet until it is stale, and other runs never speak
    interval: 4m
    input_series:
      - {series: 'farm_last_completion_timestamp_seconds{job="farm",suite="all",arch="gfx942"}', values: 0x450}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx942"}', values: 1x450}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",verdict="known"}', values: 3x450}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",verdict="mismatch"}', values: 0x450}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",verdict="not_run"}', values: 0x450}
      - {series: 'farm_cases_covered{job="farm",suite="all",arch="gfx942"}', values: 100x100 97x350}
      - {series: 'farm_changes{job="farm",suite="all",arch="gfx942",change="unclear"}', values: 4x450}
      - {series: 'farm_device_healthy{job="farm",suite="all",arch="gfx942",device="a/0"}', values: 1x450}
      - {series: 'farm_last_completion_timestamp_seconds{job="farm_adhoc",suite="one",arch="gfx942"}', values: 0x450}
      - {series: 'farm_cases{job="farm_adhoc",suite="all",arch="gfx942",verdict="mismatch"}', values: 5x450}
      - {series: 'farm_run_success{job="farm_adhoc",suite="all",arch="gfx942"}', values: 0x450}
      - {series: 'farm_device_healthy{job="farm_simulated",suite="all",arch="gfx942",device="s/0"}', values: 0x450}
      - {series: 'farm_progress_last_result_timestamp_seconds{job="farm_adhoc_progress",suite="all"}', values: 0x450}
    promql_expr_test:
      - {eval_time: 27h, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 29h, expr: *firing, exp_samples: [{labels: '{alertname="FarmNightlyStale"}', value: 1}]}

  - name: no nightly at all, or one scraped without honor_labels
    interval: 4m
    input_series:
      - {series: 'farm_last_completion_timestamp_seconds{job="pushgateway",exported_job="farm"}', values: 0x30}
    promql_expr_test:
      - {eval_time: 40m, expr: *firing, exp_samples: []}
      - {eval_time: 80m, expr: *firing, exp_samples: [{labels: '{alertname="FarmNightlyAbsent"}', value: 1}]}

  - name: broken cases raise one alert, which ends when they are fixed
    interval: 4m
    input_series:
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",kernel="torch",verdict="mismatch"}', values: 2 2 0}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",kernel="torch",verdict="crashed"}', values: 1 1 0}
      - {series: 'farm_regressions{job="farm",suite="all",arch="gfx942",kernel="torch"}', values: 3 0 0}
      - series: 'farm_report_timestamp_seconds{job="farm",suite="all",arch="gfx942",kernel="torch",run_id="r1",reports_url="https://r"}'
        values: 0 0 0
      - series: 'farm_report_timestamp_seconds{job="farm_adhoc",suite="all",arch="gfx942",kernel="torch",run_id="r2",reports_url="http://laptop"}'
        values: 9 9 9
      - {series: 'farm_case_regressed{job="farm",suite="all",arch="gfx942",kernel="torch",change="broken"}', values: 1 stale}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx942",kernel="torch"}', values: 0 0 1}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmCasesFailing"}', value: 1}]}
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="FarmCasesFailing"}', value: 1}]}
      - {eval_time: 8m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 4m
        alertname: FarmCasesFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: farm, suite: all, arch: gfx942, kernel: torch}
            exp_annotations:
              summary: "all on gfx942 has failing cases: 3"
              description: "`farm show RUN` has the findings, and says whether the software or a card is to blame."
              run_id: r1
              report_url: https://r/r1/report.html
              runbook_url: https://r/runbook.html#farmcasesfailing

  - name: a night that is red only because of its hunt raises one alert, however many suites it has
    interval: 4m
    input_series:
      - {series: 'farm_hunt_cases{job="farm",suite="smoke",arch="gfx942",kernel="torch",verdict="failed"}', values: 3 0}
      - {series: 'farm_hunt_cases{job="farm",suite="llm",arch="gfx942",kernel="torch",verdict="failed"}', values: 3 0}
      - {series: 'farm_hunt_cases{job="farm",suite="llm",arch="gfx942",kernel="torch",verdict="known"}', values: 9 9}
      - {series: 'farm_run_success{job="farm",suite="smoke",arch="gfx942",kernel="torch"}', values: 0 1}
      - {series: 'farm_run_success{job="farm",suite="llm",arch="gfx942",kernel="torch"}', values: 0 1}
      - {series: 'farm_hunt_cases{job="farm_adhoc",suite="llm",arch="gfx942",verdict="failed"}', values: 5 5}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmHuntFailing"}', value: 1}]}
      - {eval_time: 4m, expr: *firing, exp_samples: []}

  - name: a hunt without a suite fails, and the next is cut short
    interval: 4m
    input_series:
      - {series: 'farm_hunt_cases{job="farm_hunt",suite="hunt",arch="gfx942",verdict="failed"}', values: 1 0}
      - {series: 'farm_run_success{job="farm_hunt",suite="hunt",arch="gfx942"}', values: 0 0}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmHuntFailing"}', value: 1}]}
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRunIncomplete"}', value: 1}]}

  - name: a slowdown
    interval: 4m
    input_series:
      - {series: 'farm_changes{job="farm",suite="all",arch="gfx942",change="slower"}', values: "2"}
      - {series: 'farm_regressions{job="farm",suite="all",arch="gfx942"}', values: "2"}
      - {series: 'farm_case_regressed{job="farm",suite="all",arch="gfx942",change="slower"}', values: "1"}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx942"}', values: "0"}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRegression"}', value: 1}]}

  - name: a green run that covers less, and one case that can no longer run
    interval: 4m
    input_series:
      - {series: 'farm_cases_covered{job="farm",suite="all",arch="gfx942"}', values: 100 60 60}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx942"}', values: 1 1 1}
      - {series: 'farm_cases_covered{job="farm",suite="all",arch="gfx950"}', values: 100 100 99}
      - {series: 'farm_case_regressed{job="farm",suite="all",arch="gfx950",change="missing"}', values: _ _ 1}
      - {series: 'farm_regressions{job="farm",suite="all",arch="gfx950"}', values: 0 0 1}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx950"}', values: 1 1 0}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: []}
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="FarmCoverageLost"}', value: 1}]}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="FarmCoverageLost"}', value: 2}]}

  - name: an arch with no device, and one where all is unsupported, are incomplete
    interval: 4m
    input_series:
      - {series: 'farm_cases_covered{job="farm",suite="all",arch="gfx942"}', values: 100 0}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx942",verdict="not_run"}', values: 0 100}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx942"}', values: 1 0}
      - {series: 'farm_cases{job="farm",suite="all",arch="gfx90a",verdict="not_run"}', values: _ 0}
      - {series: 'farm_run_success{job="farm",suite="all",arch="gfx90a"}', values: _ 0}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRunIncomplete"}', value: 2}]}

  - name: a card that the weekly qualify found bad stays bad though a nightly passed on it
    interval: 4m
    input_series:
      - {series: 'farm_device_healthy{job="farm_qualify",suite="all",arch="gfx942",host="a",device="a/0"}', values: "0"}
      - {series: 'farm_device_healthy{job="farm_qualify",suite="all",arch="gfx942",host="a",device="a/1"}', values: "1"}
      - {series: 'farm_run_success{job="farm_qualify",suite="all",arch="gfx942"}', values: "0"}
      - {series: 'farm_device_healthy{job="farm",suite="all",arch="gfx942",host="a",device="a/0"}', values: "1"}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmDeviceBad"}', value: 1}]}
    alert_rule_test:
      - eval_time: 0m
        alertname: FarmDeviceBad
        exp_alerts:
          - exp_labels: {severity: critical, arch: gfx942, host: a, device: a/0}
            exp_annotations:
              summary: a/0 (gfx942) is wrong, or slower than its peers
              description: Keep it out with `--exclude-device a/0`, and check it with `farm qualify --node a --soak 10m`.
              run_id: ""
              report_url: ""
              runbook_url: docs/runbook.md#farmdevicebad

  - name: a lost run is red until a run of its own job and suite ends after it began
    interval: 4m
    input_series:
      - {series: 'farm_last_completion_timestamp_seconds{job="farm",suite="all",arch="gfx942"}', values: 0 0 0 700}
      - {series: 'farm_lost_run_timestamp_seconds{job="farm",suite="all",arch="any"}', values: _ 100 100 100}
      - {series: 'farm_last_completion_timestamp_seconds{job="farm",suite="llm",arch="gfx942"}', values: 0 0 400 400}
      - {series: 'farm_last_completion_timestamp_seconds{job="farm_qualify",suite="all",arch="gfx942"}', values: 0 0 400 400}
      - {series: 'farm_lost_run_timestamp_seconds{job="farm_adhoc",suite="all",arch="any"}', values: 50 50 50 50}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRunLost"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: the very first run is lost
    interval: 4m
    input_series:
      - {series: 'farm_lost_run_timestamp_seconds{job="farm",suite="all",arch="any"}', values: "0"}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRunLost"}', value: 1}]}

  - name: a run is stuck an hour after its last result, however long it has run
    interval: 4m
    input_series:
      - {series: 'farm_last_completion_timestamp_seconds{job="farm",suite="all",arch="gfx942"}', values: 0x60}
      - {series: 'farm_progress_last_result_timestamp_seconds{job="farm_progress",suite="all"}', values: 0+240x30 7200x20 stale}
    promql_expr_test:
      - {eval_time: 176m, expr: *firing, exp_samples: []}
      - {eval_time: 188m, expr: *firing, exp_samples: [{labels: '{alertname="FarmRunStuck"}', value: 1}]}
      - {eval_time: 220m, expr: *firing, exp_samples: []}

  - name: the weekly qualify may be a week old, and no more
    interval: 4m
    input_series:
      - {series: 'farm_last_completion_timestamp_seconds{job="farm_qualify",suite="all",arch="gfx942"}', values: "-620000"}
      - {series: 'farm_last_completion_timestamp_seconds{job="farm_qualify",suite="all",arch="gfx950"}', values: "-700000"}
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: [{labels: '{alertname="FarmQualifyStale"}', value: 1}]}

  - name: a qualify that finds fewer devices warns, and a nightly that needs fewer does not
    interval: 4m
    input_series:
      - {series: 'farm_devices{job="farm_qualify",suite="all",arch="gfx942"}', values: 16 16 8 16}
      - {series: 'farm_devices{job="farm",suite="all",arch="gfx942"}', values: 16 3 3 3}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="FarmDevicesMissing"}', value: 1}]}
      - {eval_time: 12m, expr: *firing, exp_samples: []}
