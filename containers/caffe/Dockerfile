# The base has Caffe 1.0 built for CUDA 8 and cuDNN 6, with Python 2 only. Attempts need Python 3.
ARG BASE
FROM ${BASE}
# The base's further apt sources are not needed, and one that has lapsed would fail the update.
RUN rm -f /etc/apt/sources.list.d/*.list \
 && apt-get update \
 && apt-get install -y --no-install-recommends python3 python3-numpy \
 && rm -rf /var/lib/apt/lists/*
