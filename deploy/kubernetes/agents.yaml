# Compute nodes in pods; none until this is scaled. Each needs the site's users and their files.
apiVersion: apps/v1
kind: Deployment
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  replicas: 0
  template:
    metadata: {labels: {app: agent}}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Two minutes more than BALLAST_NODE_DRAIN_FOR, in which to stop and requeue the jobs that are left.
      terminationGracePeriodSeconds: 3720
      # No liveness probe: restarting the container would kill its jobs.
      containers:
        - name: ballastd
          image: ballast
          args: [node-agent]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - {name: BALLAST_BUS_URL, valueFrom: {secretKeyRef: {name: bus-access, key: bus.url}}}
            - {name: BALLAST_NODE_DRAIN_FOR, value: 1h}
            - {name: BALLAST_NODE_EXPIRE, value: 10m}
          readinessProbe: {httpGet: {path: /readyz, port: 9464}}
          # The node offers these.
          resources: {limits: {cpu: "4", memory: 16Gi}}
          volumeMounts: [{name: bus, mountPath: /etc/ballast/bus}]
      # For root alone, so with no fsGroup: these are the services' credentials.
      volumes: [{name: bus, secret: {secretName: bus-access, defaultMode: 0400}}]
