# A target per stage. Each installs its lock files first and our code last, so an edit rebuilds no dependency.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS python
COPY docker/apt-add docker/pip-add /usr/local/bin/
RUN apt-add ca-certificates python3 python3-venv && python3 -m venv /opt/venv
# The root is read-only and the user has no home, so whatever libraries write goes to /tmp.
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/app PYTHONUNBUFFERED=1 USER=stage LANG=C.UTF-8 \
    XDG_CACHE_HOME=/tmp MPLCONFIGDIR=/tmp CLOUD_VOLUME_DIR=/tmp CLOUD_FILES_DIR=/tmp TRITON_HOME=/tmp
ENTRYPOINT ["/opt/app/bin/connectomebench"]

FROM python AS app
COPY docker/locks/build.txt /locks/
RUN pip-add build
COPY pyproject.toml README.md LICENSE /source/
COPY baselines /source/baselines
COPY src /source/src
RUN pip install --no-deps --no-build-isolation --target /opt/app /source

FROM python AS base
COPY docker/locks/base.txt /locks/
RUN pip-add base

FROM base AS core
COPY docker/locks/core.txt /locks/
RUN apt-add libgomp1 && pip-add core
COPY --from=app /opt/app /opt/app

FROM base AS api
COPY docker/locks/api.txt /locks/
RUN pip-add api
COPY --from=app /opt/app /opt/app

FROM base AS torch
COPY docker/locks/torch.txt /locks/
RUN pip-add torch
COPY --from=app /opt/app /opt/app

FROM base AS vtk
COPY docker/locks/render.txt /locks/
RUN pip-add render

FROM vtk AS render
RUN apt-add libegl1 libosmesa6
COPY --from=app /opt/app /opt/app

FROM vtk AS prep-libraries
COPY docker/locks/prep.txt docker/locks/cave.txt /locks/
RUN pip-add prep && pip-add cave

FROM prep-libraries AS prep
COPY --from=app /opt/app /opt/app

FROM prep-libraries AS proofread-libraries
COPY docker/locks/core.txt /locks/
RUN apt-add libgomp1 && pip-add core

FROM proofread-libraries AS proofread
COPY --from=app /opt/app /opt/app

# Neuroglancer has no wheel for Linux on arm64, and is compiled there.
FROM proofread-libraries AS review
COPY docker/locks/review.txt /locks/
RUN { [ "$(uname -m)" = x86_64 ] || apt-add g++ python3-dev; } && pip-add review
COPY --from=app /opt/app /opt/app

FROM prep-libraries AS neurd-prep
RUN apt-add libgl1 libglib2.0-0 libopengl0 libfontconfig1
COPY docker/locks/decimation.txt /locks/
RUN pip-add decimation
COPY --from=app /opt/app /opt/app
