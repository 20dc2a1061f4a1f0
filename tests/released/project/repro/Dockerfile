# An image that has toy 2.0 installed.
ARG BASE
FROM $BASE
WORKDIR /repro
COPY . .
ENV ORT_DISABLE_TELEMETRY=1
CMD ["python3", "repro.py"]
