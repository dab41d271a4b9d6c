# Sends farm's alerts to a chat's incoming web hook, in Slack's format. For mail or a pager, replace the receiver.
# After a change, run `python -m deploy.generate`, which copies this for Kubernetes.
route:
  receiver: farm
  group_by: [alertname]  # one message, however many archs and suites have the same trouble
  group_wait: 1m  # longer than a scrape, which may catch a run's push halfway
  group_interval: 5m
  repeat_interval: 24h  # a nightly has no news more often

receivers:
  - name: farm
    slack_configs:
      - api_url_file: /run/secrets/alert_url
        send_resolved: true
        title: "{{ .CommonLabels.alertname }} is {{ .Status }}"
        fallback: "{{ .CommonLabels.alertname }} is {{ .Status }}"  # the default one quotes the labels as they are
        title_link: "{{ (index .Alerts 0).Annotations.report_url }}"
        # A summary holds names that users chose. With these characters, one would be a mention, a link or markup.
        text: |
          {{ range .Alerts -}}
          {{ if ne .Status $.Status }}Resolved: {{ end }}{{ reReplaceAll "[<>&`@*~]" " " .Annotations.summary }}
          {{- with .Annotations.run_id }} (run {{ . }}){{ end }}
          {{- with .Annotations.report_url }} <{{ . }}|Report>{{ end }}
          {{ end -}}
          {{ with .Alerts.Firing }}{{ with (index . 0).Annotations -}}
          {{ reReplaceAll "[<>&@]" " " .description }}
          Runbook: {{ .runbook_url }}
          {{- end }}{{ end }}
