apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: artex
spec:
  cluster: artex
  minimum: 1
  maximum: 32
