# A node that can tell whether it votes. The build context has a Linux build of redlock.
ARG REDIS_IMAGE=redis:7
FROM ${REDIS_IMAGE}
COPY redlock /bin/redlock
