# One run from four pods. The count stands three times: completions, parallelism and --shard.
# Each run needs a Job of a new name, which is also its folder's:
#
#   kubectl create -f indexed-job.yaml
#
# Afterwards, run `convbench report /results/<job>` wherever the volume is mounted.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: convbench-
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A shard that started again could not join a run that has begun. Failing by index lets the others finish.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels:
        app: convbench
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Requests in flight get 10 s, and tokens are counted after that.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: convbench
      containers:
        - name: convbench
          # Built from the Dockerfile beside this file, and pushed to where the cluster can pull it.
          image: convbench:0.1.0
          args:
            - --shard=auto/4
            - --out-dir=/results/$(JOB_NAME)
            # Long enough for the other pods to be scheduled and to pull the image.
            - --shard-timeout=10m
            - --url=http://vllm:8000
            - --input-file=chat
            - --num-clients=128
            - --max-active-conversations=256
            - --workers=4
          env:
            - name: JOB_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
          resources:
            # No limit on CPU, as throttling would stall the workers.
            requests:
              cpu: "4"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            # Its access mode must be ReadWriteMany.
            claimName: convbench-results
