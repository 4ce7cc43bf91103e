FROM python:3.12-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY . /source
RUN python -m venv /opt/bcs-sync && /opt/bcs-sync/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
RUN useradd --uid 10001 --create-home --home-dir /var/lib/bcs-sync bcs-sync
COPY --from=build /opt/bcs-sync /opt/bcs-sync
ENV PATH=/opt/bcs-sync/bin:$PATH
ENV BCS_SYNC_CONFIG=/etc/bcs-sync/bcs-sync.toml
ENV BCS_SYNC_STATE_DIR=/var/lib/bcs-sync/state
ENV BCS_SYNC_LIVENESS_DIR=/tmp/alive
USER 10001
WORKDIR /var/lib/bcs-sync
HEALTHCHECK --interval=30s --timeout=15s --start-period=30s CMD ["bcs-sync", "alive"]
ENTRYPOINT ["bcs-sync"]
CMD ["--help"]
