sources:
  - dockerfile: Dockerfile
    base: debian:12
    archive: standin-{release}.tar.gz
    releases: "1.0"
