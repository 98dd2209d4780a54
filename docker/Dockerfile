# Build from the repository's root: docker build -f docker/Dockerfile -t streamcf .
FROM python:3.14-slim

RUN useradd --uid 10001 --create-home streamcf \
    && install -d -o streamcf /data /var/cache/streamcf

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[content,report]"

USER 10001
ENV STREAMCF_STORE=/data/store \
    NUMBA_CACHE_DIR=/var/cache/streamcf \
    PYTHONUNBUFFERED=1
WORKDIR /data

# The kernels are compiled for processors like this one. On another kind, the first command compiles them again.
RUN streamcf compile

VOLUME /data
EXPOSE 8080
ENTRYPOINT ["streamcf"]
CMD ["run", "--host", "0.0.0.0", "--port", "8080"]
