# Any Debian image with Python 3.11 or later, its headers and its venv module will do.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python3 -m venv /opt/bcs-sync
# Before the source, so that a change of the code does not install these again.
COPY deploy/requirements.txt /tmp/
RUN /opt/bcs-sync/bin/pip install --no-cache-dir --require-hashes --requirement /tmp/requirements.txt
COPY . /source
RUN /opt/bcs-sync/bin/pip install --no-cache-dir --no-deps /source \
    && /opt/bcs-sync/bin/pip check \
    && /opt/bcs-sync/bin/pip uninstall --yes pip setuptools

FROM $BASE
RUN useradd --uid 10001 --create-home --home-dir /var/lib/bcs-sync bcs-sync
COPY --from=build /opt/bcs-sync /opt/bcs-sync
ENV PATH=/opt/bcs-sync/bin:$PATH
# Python's images come without bytecode, and no role may write it. This compiles the modules that a start imports.
RUN BCS_SYNC_REDIS=redis://127.0.0.1 python3 -c "import bcs_sync.cli.main, watcher.service, workers.celery"
ENV BCS_SYNC_CONFIG=/etc/bcs-sync/bcs-sync.toml
ENV BCS_SYNC_STATE_DIR=/var/lib/bcs-sync/state
ENV BCS_SYNC_LIVENESS_DIR=/tmp/alive
USER 10001
WORKDIR /var/lib/bcs-sync
HEALTHCHECK --interval=30s --timeout=15s --start-period=30s CMD ["bcs-sync", "alive"]
ENTRYPOINT ["bcs-sync"]
CMD ["--help"]
