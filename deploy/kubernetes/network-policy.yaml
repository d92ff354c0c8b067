# The job's pods hear each other. The scheduler's HTTP port, which has no TLS, hears the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: artex
spec:
  podSelector: &cluster
    matchLabels: {dask.org/cluster-name: artex}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *cluster
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
      ports:
        - port: 8787
