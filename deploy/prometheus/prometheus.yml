global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: /run/secrets/ray_token # Ray's metrics endpoint also requires the token.
    dns_sd_configs:
      - names: [ray-head, ray-worker]
        type: A
        port: 8080
