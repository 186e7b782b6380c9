# service.patch.yaml completes each of these.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dispatcher, labels: {role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: dispatcher}}
  template:
    metadata: {labels: {app: dispatcher}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [dispatcher]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scheduler, labels: {role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: scheduler}}
  template:
    metadata: {labels: {app: scheduler}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [scheduler]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notifier, labels: {role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: notifier}}
  template:
    metadata: {labels: {app: notifier}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [notifier]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: submit, labels: {role: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: submit}}
  template:
    metadata: {labels: {app: submit}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [submit]
          volumeMounts: [{name: key, mountPath: /etc/ballast/key}]
      volumes: [{name: key, secret: {secretName: cluster-key, defaultMode: 0440}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: accounting, labels: {role: service}}
spec:
  replicas: 1
  selector: {matchLabels: {app: accounting}}
  template:
    metadata: {labels: {app: accounting}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [accounting]
          volumeMounts: [{name: database, mountPath: /etc/ballast/database}]
      volumes: [{name: database, secret: {secretName: database-client, defaultMode: 0440}}]
---
# For admins, through `kubectl exec`: as root, and with what a backup needs. Users' gateways are on login hosts.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, labels: {role: service}}
spec:
  replicas: 1
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: ballastd
          image: ballast
          args: [gateway]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: socket, mountPath: /var/lib/ballast}
            - {name: tmp, mountPath: /tmp}
            - {name: key, mountPath: /etc/ballast/key}
            - {name: database, mountPath: /etc/ballast/database}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: key, secret: {secretName: cluster-key, defaultMode: 0440}}
        - {name: database, secret: {secretName: database-client, defaultMode: 0440}}
