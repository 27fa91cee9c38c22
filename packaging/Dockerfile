# The worker alone, for Kubernetes. It starts no process: sandboxes run under the node's own systemd.
# It comes out of the package that the nodes run, so both are one build.
#
#   packaging/build-deb
#   buildah build -f packaging/Dockerfile -t humanwork-sandbox-worker build/deb
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS package
COPY humanwork-sandbox_*.deb /package.deb
RUN dpkg-deb --extract /package.deb /package

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends libmicrohttpd12 libseccomp2 libsodium23 libsystemd0 libyajl2 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY --from=package /package/opt/humanwork/sandbox-supervisor/bin/humanwork-sandbox-worker /usr/local/bin/

# The id of the nodes' user humanwork-sandbox, who alone may use the sockets.
USER 64990:64990
EXPOSE 8080
ENTRYPOINT ["humanwork-sandbox-worker"]
CMD ["--listen", "0.0.0.0:8080"]
