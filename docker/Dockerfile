# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t askbox .
#   docker build -f docker/Dockerfile --target gpu -t askbox:gpu .
FROM python:3.14-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1 \
    ASKBOX_HOME=/data HF_HOME=/data/weights
RUN useradd --uid 10001 --create-home askbox && install -d -o askbox /data
VOLUME /data
EXPOSE 9090
ENTRYPOINT ["askbox"]
CMD ["serve", "--host", "0.0.0.0"]

# PyTorch's usual wheels bring their own CUDA libraries, so the host needs only the driver.
FROM base AS gpu
RUN pip install torch torchvision
RUN --mount=target=/source pip install /source
USER 10001

FROM base AS cpu
RUN pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
RUN --mount=target=/source pip install /source
USER 10001
