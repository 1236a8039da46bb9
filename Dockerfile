ARG BASE=python:3.15-slim-trixie

FROM ${BASE} AS build
RUN python -m venv /opt/treevote
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY engine engine
COPY service service
COPY migrations migrations
COPY examples examples
RUN /opt/treevote/bin/pip install --no-cache-dir --disable-pip-version-check --constraint constraints.txt ".[onnx]"

FROM ${BASE}
COPY --from=build /opt/treevote /opt/treevote
# Compiled kernels belong to one kind of CPU. On x86-64 the default runs on any with AVX2, and x86-64-v4 adds
# AVX-512. On ARM, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV PATH=/opt/treevote/bin:$PATH \
    NUMBA_CPU_NAME=${CPU} \
    NUMBA_CPU_FEATURES="" \
    TREEVOTE_KERNEL_CACHE=/opt/treevote/kernels \
    XDG_DATA_HOME=/data
RUN treevote compile-kernels \
    && chmod -R a+rX /opt/treevote/kernels \
    && useradd --uid 10001 --no-create-home treevote \
    && install -d -o treevote /data
USER 10001
EXPOSE 8000
ENTRYPOINT ["treevote"]
CMD ["serve", "--host", "0.0.0.0"]
