# The collector's settings, for ../kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: collector
    files: [config.yaml=collector.yaml]
