# Copies the vendor's binaries into place. Its own installer would also compile Caffe, so the lab's
# base image brings that: Ubuntu 16.04, Python 3.5, numpy, libusb, pycaffe with the SSD layers, and
# the compiler's other Python requirements.
#
# The installer of later releases takes the Python API from the vendor's repository and not from the
# archive. So does this, if the lab has that repository as a supplement.
ARG BASE
FROM ${BASE}
ARG ARCHIVE
ARG RELEASE
COPY ${ARCHIVE} /tmp/ncsdk.tar.gz
COPY supplement /tmp/supplement
RUN set -eu; \
    mkdir -p /tmp/ncsdk /usr/local/lib/mvnc; \
    tar --no-same-owner -xzf /tmp/ncsdk.tar.gz -C /tmp/ncsdk; \
    sdk="$(find /tmp/ncsdk -maxdepth 2 -type d -name "ncsdk-$(uname -m)")"; \
    test -d "$sdk" || { echo "the archive has no ncsdk-$(uname -m) folder"; exit 1; }; \
    cp -r "$sdk/tk" /usr/local/bin/ncsdk; \
    chmod +x /usr/local/bin/ncsdk/mvNCCompile.py; \
    ln -s ncsdk/mvNCCompile.py /usr/local/bin/mvNCCompile; \
    cp "$sdk"/fw/MvNCAPI*.mvcmd "$sdk/api/c/libmvnc.so.0" /usr/local/lib/mvnc/; \
    ln -s mvnc/libmvnc.so.0 /usr/local/lib/libmvnc.so.0; \
    ln -s mvnc/libmvnc.so.0 /usr/local/lib/libmvnc.so; \
    ldconfig; \
    packages="$(python3 -c 'import site; print(site.getsitepackages()[0])')"; \
    find /tmp/supplement -maxdepth 1 -name '*.tar.gz' -exec tar --no-same-owner -xzf {} -C /tmp/supplement ';'; \
    api="$(find /tmp/supplement "$sdk" /tmp/ncsdk -name mvncapi.py -print -quit)"; \
    test -n "$api" || { \
        echo "the archive has no mvncapi.py; put the vendor's repository at this release beside it," \
            "as ncsdk-repository-${RELEASE}.tar.gz"; exit 1; }; \
    mkdir -p "$packages/mvnc"; \
    touch "$packages/mvnc/__init__.py"; \
    cp "$api" "$packages/mvnc/"; \
    chmod -R a+rX /usr/local/bin/ncsdk /usr/local/lib/mvnc "$packages/mvnc"; \
    rm -r /tmp/ncsdk /tmp/ncsdk.tar.gz /tmp/supplement; \
    python3 -c 'import mvnc.mvncapi'
