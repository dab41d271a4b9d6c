apiVersion: 1
providers:
  - name: farm
    folder: farm
    type: file
    options:
      path: /etc/farm/dashboards
