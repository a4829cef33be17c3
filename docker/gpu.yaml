# Added to compose.yaml where `docker run --gpus all` works, and makes the same request.
services:
  open: &gpu
    deploy:
      resources:
        reservations:
          devices: [{ count: all, capabilities: [gpu] }]
    environment:
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,graphics
  resnet: *gpu
  vllm: *gpu
  render: *gpu
