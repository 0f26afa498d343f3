# docker build --tag halyard .
# docker run --rm --volume "$PWD:/work" halyard run --cluster=/usr/share/halyard/cluster.json
#
# The image trains on CPUs. docs/building.md says how to make one for GPUs.
# The two must be of the same Debian release, and the first must have GCC 16.
ARG BUILDER=gcc:16-trixie
ARG BASE=debian:13-slim

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN ./bazelw build //tools/package:deb && cp bazel-bin/tools/package/halyard.deb /

FROM ${BASE}
COPY --from=build /halyard.deb /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/halyard.deb ca-certificates dataset-fashion-mnist rclone \
    && rm -rf /tmp/halyard.deb /var/lib/apt/lists/*
WORKDIR /work
ENTRYPOINT ["halyard"]
CMD ["--help"]
