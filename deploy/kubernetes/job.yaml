# The operator starts a cluster for the job and removes it when the job ends.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: artex
spec:
  job:
    spec:
      restartPolicy: OnFailure # a second attempt goes on where the first stopped
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: job
          image: artex-scale
          args: [artex, run, /pipeline/pipeline.toml, --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          env: &scheduler-address # the operator's own value says tcp://
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://artex-scheduler:8786"}
          envFrom: &bucket-credentials
            - secretRef: {name: artex-s3, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &tls-mount {name: tls, mountPath: /tls, readOnly: true}
            - {name: pipeline, mountPath: /pipeline, readOnly: true}
      volumes:
        - &tls-volume {name: tls, secret: {secretName: artex-tls, defaultMode: 0440}}
        - {name: pipeline, configMap: {name: artex-pipeline}}

  cluster:
    spec:
      worker:
        replicas: 1
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: worker
              image: artex-scale
              args:
                - dask
                - worker
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=4
                - --memory-limit=6GiB
                - --dashboard-address=127.0.0.1:0
              env: *scheduler-address
              envFrom: *bucket-credentials
              resources:
                requests: {cpu: "4", memory: 6Gi, ephemeral-storage: 10Gi}
                limits: {memory: 6Gi}
              securityContext: *container-security
              volumeMounts: [*tls-mount]
          volumes: [*tls-volume]

      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: scheduler
              image: artex-scale
              args: [dask, scheduler, --protocol=tls, --no-dashboard]
              ports: # the operator finds these by name
                - {name: tcp-comm, containerPort: 8786}
                - {name: http-dashboard, containerPort: 8787}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
              securityContext: *container-security
              volumeMounts: [*tls-mount]
          volumes: [*tls-volume]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: artex
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
