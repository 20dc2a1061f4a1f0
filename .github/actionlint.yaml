self-hosted-runner:
  labels: ["reprogrid-*"]
