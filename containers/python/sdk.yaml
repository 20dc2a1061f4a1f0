# No particular SDK. A build is a list of packages, or a release of Python itself.
title: Python
sources:
  - conda: python
