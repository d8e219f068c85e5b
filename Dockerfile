# Any Debian-like image whose `python3` is 3.11 or later and has the venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/likewise
COPY . /source
RUN /opt/likewise/bin/pip install --no-cache-dir --disable-pip-version-check /source
RUN LIKEWISE_CACHE_DIR=/opt/likewise/kernels /opt/likewise/bin/python -c "from likewise_engine.warm_up import warm_up; warm_up()" \
    && /opt/likewise/bin/python -c "import uuid; print(uuid.uuid4())" > /opt/likewise/build-id \
    && cp /source/scripts/entrypoint.py /opt/likewise/ \
    && chmod -R a+rX /opt/likewise

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home --shell /usr/sbin/nologin likewise \
    && install -d -m 700 -o likewise -g likewise /data
COPY --from=build /opt/likewise /opt/likewise
# All that is written goes to the volume, so the root can be read-only.
ENV PATH=/opt/likewise/bin:$PATH \
    LIKEWISE_HOST=0.0.0.0 \
    LIKEWISE_PORT=8000 \
    LIKEWISE_DATA_DIR=/data/state \
    LIKEWISE_CACHE_DIR=/data/kernels \
    TMPDIR=/data/tmp
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The start period allows for compiling the kernels again on another processor.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['LIKEWISE_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["python", "/opt/likewise/entrypoint.py"]
CMD ["serve"]
