# Dask's settings inside the image. Whoever can reach a scheduler can run code on its workers,
# so every connection must show a certificate. make-certificates.sh writes the three files.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    timeouts:
      connect: 120s # the scheduler's container may start last
    tls:
      ca-file: /tls/ca.crt
      scheduler: &identity
        cert: /tls/tls.crt
        key: /tls/tls.key
      worker: *identity
      client: *identity
  adaptive:
    # Only a few tiles wait for each thread. At Dask's 5 s, a busy cluster would look idle.
    target-duration: 100ms
  scheduler:
    http:
      routes:
        - distributed.http.health
        - distributed.http.scheduler.prometheus
        - distributed.http.scheduler.api # the operator's autoscaler has no certificate
