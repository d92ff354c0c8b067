# kubectl apply -k deploy/kubernetes, once the secrets in docs/reference/deploy.md exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
  - autoscaler.yaml
  - network-policy.yaml
images:
  - name: artex-scale
    newName: registry.example.com/artex-scale
    newTag: 0.2.0
configMapGenerator:
  - name: artex-pipeline
    files: [pipeline.toml]
    options:
      disableNameSuffixHash: true # kustomize cannot rename references inside a DaskJob
