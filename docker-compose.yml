# A cluster on one machine. docs/cluster.md says how to start it.
name: sievework

x-ray: &ray
  image: sievework:0.2.0
  build:
    context: .
    dockerfile: deploy/Dockerfile
  shm_size: 2gb
  restart: unless-stopped
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}
    RAY_USAGE_STATS_ENABLED: "0"
    AWS_ENDPOINT_URL: http://seaweedfs:8333
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a name}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?make one with openssl rand -hex 32}
    AWS_EC2_METADATA_DISABLED: "true"
    SIEVEWORK_KEY: ${SIEVEWORK_KEY:-}

services:
  ray-head:
    <<: *ray
    command:
      - ray
      - start
      - --block
      - --head
      - --port=6379
      - --num-cpus=0
      - --dashboard-host=0.0.0.0
      - --dashboard-port=8265
      - --metrics-export-port=8080
    ports:
      - 127.0.0.1:8265:8265

  ray-worker:
    <<: *ray
    command: [ray, start, --block, --address=ray-head:6379, --metrics-export-port=8080]
    depends_on: [ray-head]
    deploy:
      replicas: 2

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port checks credentials, so the others stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
    environment:
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a name}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?make one with openssl rand -hex 32}
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - seaweedfs:/data

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets: [ray_token]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/sievework.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/sievework.json:ro

secrets:
  ray_token:
    environment: RAY_AUTH_TOKEN

volumes:
  seaweedfs:
  prometheus:
