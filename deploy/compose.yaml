# A scheduler, workers and one run of $DATA/pipeline.toml. No port is published.
#   deploy/make-certificates.sh deploy/tls
#   export DATA=/path/to/job RUN_AS="$(id -u):$(id -g)"
#   docker compose -f deploy/compose.yaml up --build --exit-code-from job
name: artex

x-artex: &artex
  image: artex-scale
  pull_policy: never
  user: ${RUN_AS:?set RUN_AS to the uid:gid that owns the data and the keys}
  init: true
  cap_drop: [ALL]
  environment: # passed on if they are set
    - AWS_ACCESS_KEY_ID
    - AWS_SECRET_ACCESS_KEY
    - AWS_SESSION_TOKEN
    - AWS_DEFAULT_REGION
    - AWS_REGION
    - AWS_ENDPOINT_URL
    - AWS_NO_SIGN_REQUEST
    - AWS_REQUEST_PAYER
  volumes:
    - ${DATA:?set DATA to the folder that holds pipeline.toml}:/data
    - ${TLS:-./tls}:/tls:ro
    - kernels:/var/cache/artex

services:
  scheduler:
    <<: *artex
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: dask scheduler --protocol tls --dashboard-address 127.0.0.1:8787

  worker:
    <<: *artex
    command: >-
      dask worker tls://scheduler:8786 --nthreads 4 --memory-limit 6GiB
      --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: ${WORKERS:-2}

  job:
    <<: *artex
    command: artex run pipeline.toml --scheduler tls://scheduler:8786
    depends_on: [worker]

volumes:
  kernels:
