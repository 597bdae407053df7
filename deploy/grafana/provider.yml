apiVersion: 1
providers:
  - name: sievework
    options:
      path: /etc/grafana/dashboards
