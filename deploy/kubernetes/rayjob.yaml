# Executes one run on a cluster that KubeRay creates, scales and deletes. The secret `sievework` holds
# RAY_AUTH_TOKEN, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and optionally SIEVEWORK_KEY and
# AWS_ENDPOINT_URL. Set the image, and the URLs of the input and the store.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  generateName: sievework-
spec:
  entrypoint: sievework run s3://corpus/incoming --store s3://corpus/store
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 120 # Gives Prometheus time to scrape the run's metrics.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image sievework:0.2.0
          env: &env
            - {name: RAY_AUTH_MODE, value: token}
          envFrom: &secret
            - secretRef: {name: sievework}
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
      env: *env
      envFrom: *secret
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: ray-head
              image: *image
              env: *env
              envFrom: *secret
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                env: *env
                envFrom: *secret
                resources:
                  limits: {cpu: "8", memory: 32Gi}
