# Runs the vendor's installer, and so accepts the licence in the archive that the lab has supplied.
ARG BASE
FROM ${BASE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends cpio g++ lsb-release python3 python3-pip python3-setuptools \
 && rm -rf /var/lib/apt/lists/*
# For the Model Optimizer. All are pinned, as this pip would take releases that need a newer Python.
RUN pip3 install --no-cache-dir --no-deps \
    tensorflow==1.5.0 numpy==1.13.3 protobuf==3.5.1 absl-py==0.10.0 six==1.11.0 networkx==2.1 decorator==4.2.1
ARG ARCHIVE
COPY ${ARCHIVE} /tmp/openvino.tgz
RUN mkdir /tmp/openvino && cd /tmp/openvino \
 && tar -xzf /tmp/openvino.tgz --strip-components 1 \
 && sed -i 's/^ACCEPT_EULA=.*/ACCEPT_EULA=accept/' silent.cfg \
 && ./install.sh -s silent.cfg \
 && rm -r /tmp/openvino /tmp/openvino.tgz
ARG RELEASE
ENV INTEL_CVSDK_DIR=/opt/intel/computer_vision_sdk_${RELEASE}
ENV ENGINE=${INTEL_CVSDK_DIR}/deployment_tools/inference_engine
ENV LD_LIBRARY_PATH=/usr/local/lib:${ENGINE}/lib/ubuntu_16.04/intel64:${ENGINE}/external/mkltiny_lnx/lib
COPY bridge.cpp /tmp/
RUN g++ -std=c++11 -shared -fPIC -I "$ENGINE/include" /tmp/bridge.cpp -o /usr/local/lib/libreprogrid_bridge.so \
    -L "$ENGINE/lib/ubuntu_16.04/intel64" -linference_engine -ldl
