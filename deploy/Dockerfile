# One image for the command, the scheduler and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t artex-scale .

FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/artex && /opt/artex/bin/pip install --no-cache-dir "/source[cloud]"

FROM python:3.13-slim
# rasterio's wheel links to the system's expat. The cache is open to whichever user runs the image.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home artex \
    && install -d -m 1777 /var/cache/artex
COPY --from=build /opt/artex /opt/artex
COPY deploy/dask.yaml /etc/dask/artex.yaml
ENV PATH=/opt/artex/bin:$PATH XDG_CACHE_HOME=/var/cache/artex
USER 10001
WORKDIR /data
CMD ["artex", "--help"]
