# Submits a run to a long-running Ray cluster every night.
# Set the image, the cluster address, and the URLs of the input and the store.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sievework-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # Retry after a crash, but not after a usage error (exit code 2) or a guard (exit code 3).
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: sievework:0.2.0
              command: [sievework, submit, --address, "http://sievework-head-svc:8265", "--"]
              args: [run, "s3://corpus/incoming", --store, "s3://corpus/store"]
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: sievework, key: RAY_AUTH_TOKEN}
