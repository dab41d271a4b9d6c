# Made from deploy/alertmanager/alertmanager.yml by `python -m deploy.generate`. Edit that file, not this one.
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  name: farm
spec:
  route:
    receiver: farm
    groupBy:
    - alertname
    groupWait: 1m
    groupInterval: 5m
    repeatInterval: 24h
  receivers:
  - name: farm
    slackConfigs:
    - sendResolved: true
      title: '{{ .CommonLabels.alertname }} is {{ .Status }}'
      fallback: '{{ .CommonLabels.alertname }} is {{ .Status }}'
      titleLink: '{{ (index .Alerts 0).Annotations.report_url }}'
      text: '{{ range .Alerts -}}

        {{ if ne .Status $.Status }}Resolved: {{ end }}{{ reReplaceAll "[<>&`@*~]" " " .Annotations.summary }}

        {{- with .Annotations.run_id }} (run {{ . }}){{ end }}

        {{- with .Annotations.report_url }} <{{ . }}|Report>{{ end }}

        {{ end -}}

        {{ with .Alerts.Firing }}{{ with (index . 0).Annotations -}}

        {{ reReplaceAll "[<>&@]" " " .description }}

        Runbook: {{ .runbook_url }}

        {{- end }}{{ end }}

        '
      apiURL:
        name: farm-alerts
        key: url
