apiVersion: v1
kind: Service
metadata: {name: collector}
spec:
  selector: {app: collector}
  ports: [{name: otlp-http, port: 4318}, {name: metrics, port: 8889}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: collector}
spec:
  selector: {matchLabels: {app: collector}}
  template:
    metadata: {labels: {app: collector}}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib
          env:
            - {name: COLLECTOR_HOST, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TRACES_URL, value: "http://jaeger:4318"}
          readinessProbe: {tcpSocket: {port: 4318}}
          resources: {requests: {cpu: 100m}, limits: {memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /etc/otelcol-contrib}]
      volumes: [{name: config, configMap: {name: collector}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: metrics-from-monitoring}
spec:
  podSelector: {matchLabels: {app: collector}}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 8889}]
