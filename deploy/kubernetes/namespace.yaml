apiVersion: v1
kind: Namespace
metadata:
  name: ballast
  labels: {pod-security.kubernetes.io/enforce: baseline}
---
# Health, metrics and the collector ask for no credentials, so only this namespace reaches them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-this-namespace}
spec:
  podSelector: {}
  ingress:
    - from: [{podSelector: {}}]
