# A stand-in vendor's image, in few steps, since each takes the engine seconds.
ARG BASE
FROM ${BASE}
ARG RELEASE
COPY note.txt standin-*.tar.gz /opt/
RUN tar -xzf "/opt/standin-$RELEASE.tar.gz" -C /opt && echo "$RELEASE" > /opt/release
