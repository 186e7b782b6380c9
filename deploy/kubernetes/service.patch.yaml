# What the Deployments in services.yaml have in common.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}, matchLabelKeys: [app]}
      containers:
        - name: ballastd
          envFrom: [{configMapRef: {name: settings}}]
          env: [{name: BALLAST_BUS_URL, valueFrom: {secretKeyRef: {name: bus-access, key: bus.url}}}]
          readinessProbe: {httpGet: {path: /readyz, port: 9464}}
          livenessProbe: {httpGet: {path: /healthz, port: 9464}, timeoutSeconds: 10}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: bus, mountPath: /etc/ballast/bus}]
      volumes: [{name: bus, secret: {secretName: bus-access, defaultMode: 0440}}]
