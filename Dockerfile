# The worker image for Dataflow and other clusters. Use the launcher's Python version.
ARG PYTHON_VERSION=3.13
FROM apache/beam_python${PYTHON_VERSION}_sdk:2.79.0 AS beam

FROM python:${PYTHON_VERSION}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY pyproject.toml README.md constraints.txt /src/
COPY tft_sparse /src/tft_sparse
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[s3]' && pip check

# Install here whatever else your preprocessing file imports.

ENTRYPOINT ["/opt/apache/beam/boot"]
