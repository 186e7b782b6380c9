# Three NATS servers, with the settings that `ballastd init` wrote.
apiVersion: v1
kind: Service
metadata: {name: bus}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: bus}
  ports: [{name: clients, port: 4222}, {name: routes, port: 6222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: bus}
spec:
  serviceName: bus
  replicas: 3
  podManagementPolicy: Parallel
  # Time for a restarted server to catch up before the next one goes.
  minReadySeconds: 60
  selector: {matchLabels: {app: bus}}
  template:
    metadata: {labels: {app: bus}}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: bus}}}
      containers:
        - name: ballastd
          image: ballast
          command: [sh, -ec, 'ln -sfn "/etc/ballast/$POD" /var/lib/ballast/config; exec ballastd bus']
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: BALLAST_MONITOR_ADDRESS, value: ":9464"}
          readinessProbe: {httpGet: {path: /readyz, port: 9464}}
          livenessProbe: {httpGet: {path: /healthz, port: 9464}, timeoutSeconds: 10}
          resources: {requests: {cpu: "1", memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/ballast}
            - {name: bus-0, mountPath: /etc/ballast/bus-0}
            - {name: bus-1, mountPath: /etc/ballast/bus-1}
            - {name: bus-2, mountPath: /etc/ballast/bus-2}
      volumes:
        - {name: bus-0, secret: {secretName: bus-0, defaultMode: 0440}}
        - {name: bus-1, secret: {secretName: bus-1, defaultMode: 0440}}
        - {name: bus-2, secret: {secretName: bus-2, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: bus}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: bus}}}
