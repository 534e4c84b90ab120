ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY poolctl poolctl
RUN python -m venv --without-pip /opt/poolctl
# As a variable, the constraint also reaches the environment that builds the wheel.
ENV PIP_CONSTRAINT=/src/requirements.lock PIP_BUILD_CONSTRAINT=/src/requirements.lock
RUN python -m pip --python /opt/poolctl/bin/python install --no-cache-dir --only-binary :all: '.[aws,cel,grpc]'

FROM ${BASE}
COPY --from=build /opt/poolctl /opt/poolctl
ENV PATH=/opt/poolctl/bin:$PATH PYTHONUNBUFFERED=1 XDG_CACHE_HOME=/tmp/cache
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["poolctl"]
CMD ["--help"]
