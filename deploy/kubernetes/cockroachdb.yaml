apiVersion: v1
kind: Service
metadata: {name: cockroachdb}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: cockroachdb}
  ports: [{name: sql, port: 26257}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cockroachdb}
spec:
  serviceName: cockroachdb
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: cockroachdb}}
  template:
    metadata: {labels: {app: cockroachdb}}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 300
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cockroachdb}}}
      containers:
        - name: cockroachdb
          image: cockroachdb/cockroach
          command:
            - /cockroach/cockroach
            - start
            - --certs-dir=/certs
            - --store=/data
            - --advertise-addr=$(POD).cockroachdb
            - --join=cockroachdb-0.cockroachdb,cockroachdb-1.cockroachdb,cockroachdb-2.cockroachdb
            - --cache=.25
            - --max-sql-memory=.25
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          readinessProbe: {httpGet: {path: "/health?ready=1", port: 8080, scheme: HTTPS}}
          resources: {requests: {cpu: "1", memory: 4Gi}, limits: {memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: certs, mountPath: /certs}]
      volumes: [{name: certs, secret: {secretName: database-node, defaultMode: 0440}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cockroachdb}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: cockroachdb}}}
---
# Safe to repeat, as each `kubectl apply` does once the last run has been cleared away.
apiVersion: batch/v1
kind: Job
metadata: {name: create-database}
spec:
  ttlSecondsAfterFinished: 60
  backoffLimit: 20
  template:
    spec:
      restartPolicy: OnFailure
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: cockroachdb
          image: cockroachdb/cockroach
          command:
            - sh
            - -c
            - |
              /cockroach/cockroach init # fails if it has been done
              timeout 60 /cockroach/cockroach sql -e 'CREATE USER IF NOT EXISTS ballast' \
                -e 'CREATE DATABASE IF NOT EXISTS ballast' -e 'ALTER DATABASE ballast OWNER TO ballast'
          env:
            - {name: COCKROACH_HOST, value: cockroachdb-0.cockroachdb}
            - {name: COCKROACH_CERTS_DIR, value: /certs}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: certs, mountPath: /certs}]
      volumes: [{name: certs, secret: {secretName: database-root, defaultMode: 0440}}]
