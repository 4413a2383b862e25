# Submits the nightly job to a Ray cluster in Kubernetes whose image has ttsray installed.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ttsray-update
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1  # a second try goes on from the last commit
      activeDeadlineSeconds: 82800  # 23 hours, so that a job that hangs does not cost the next night's
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: submit
              image: rayproject/ray:2.61.0-py311-cpu
              env:
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: ray-auth, key: auth_token}
              # Replace my-cluster by the name of your RayCluster.
              command: [ray, job, submit, --address, "http://my-cluster-head-svc:8265", --]
              args:
                - ttsray
                - update  # repeats the sources and settings that the dataset was prepared with
                - s3://my-bucket/dataset
                - --device=cuda
                - --max-rejected=0.05
                - --json
