# Added to compose.yaml where Docker has the NVIDIA runtime.
services:
  open: &gpu
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu, compute, utility, graphics] }]
  resnet: *gpu
  vllm: *gpu
  render: *gpu
