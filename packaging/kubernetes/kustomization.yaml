# The production variant: `kubectl apply -k` on this folder. worker.yaml alone is for staging.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
patches:
  - path: production.yaml
