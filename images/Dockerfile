# One Paddle release, on the layers of layer.Dockerfile. `paddle-matrix build` supplies the context.
# install.sh holds the very commands that the local runtime runs.
ARG BASE

# Mirrors, proxies and certificates, which may be secret, reach this stage only. It is deleted afterwards.
FROM ${BASE} AS build
ARG BUILD
LABEL paddle-matrix.scratch=${BUILD}
USER root
COPY context /context/
RUN ["/bin/sh", "/context/install.sh"]

FROM ${BASE}
COPY --from=build /opt/paddle-matrix/env /opt/paddle-matrix/env
