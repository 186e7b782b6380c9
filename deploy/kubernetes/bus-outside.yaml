# An address for each bus server, for hosts outside Kubernetes. The port takes only TLS, with credentials.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: bus-from-anywhere}
spec:
  podSelector: {matchLabels: {app: bus}}
  ingress: [{ports: [{port: 4222}]}]
---
apiVersion: v1
kind: Service
metadata: {name: bus-0-outside}
spec: {type: LoadBalancer, selector: {statefulset.kubernetes.io/pod-name: bus-0}, ports: [{port: 4222}]}
---
apiVersion: v1
kind: Service
metadata: {name: bus-1-outside}
spec: {type: LoadBalancer, selector: {statefulset.kubernetes.io/pod-name: bus-1}, ports: [{port: 4222}]}
---
apiVersion: v1
kind: Service
metadata: {name: bus-2-outside}
spec: {type: LoadBalancer, selector: {statefulset.kubernetes.io/pod-name: bus-2}, ports: [{port: 4222}]}
