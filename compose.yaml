# One service per stage. scripts/stage sets the variables, and mounts the study's own files and its three folders.
name: connectomebench

x-build: &build
  context: .
  dockerfile: docker/Dockerfile
  network: ${BUILD_NETWORK:-default}
  args: { BASE_IMAGE: "${BASE_IMAGE:-debian:bookworm-slim}" }
  labels: { sources: "${SOURCES:-}" }

x-confined: &confined
  user: ${STAGE_USER:-1000:1000}
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges, label=disable] # SELinux would deny the mounts, unless users' files were relabelled.
  pull_policy: never

x-stage: &stage
  <<: *confined
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"]
  network_mode: ${STAGE_NETWORK:-bridge}

# A name without a value is passed on from the environment, if it is set there.
x-settings: &settings
  ALL_ITEMS:
  BUDGET_USD:
  CONNECTOMEBENCH_COMMIT:
  CONNECTOMEBENCH_RUN:
  CUDA_VISIBLE_DEVICES:
  DETAILS:
  FULL:
  REQUIRE_ALL:

x-gpus: &gpus
  CONNECTOMEBENCH_DRIVER:
  CONNECTOMEBENCH_GPUS_CAPABILITY:
  CONNECTOMEBENCH_GPUS_MIB:
  CONNECTOMEBENCH_GPUS_UUID:

x-hub: &hub
  HF_ENDPOINT:
  HF_HUB_DISABLE_XET:
  HF_HUB_OFFLINE:
  HF_TOKEN:

x-models: &models
  - { type: bind, source: "${MODELS:-/tmp}", target: /models }

services:
  core: &core
    <<: *stage
    image: connectomebench-core
    build: { <<: *build, target: core }
    network_mode: none
    environment:
      <<: [*settings, *gpus]
      CONNECTOMEBENCH_SET: # Names, never values.
      HF_ENDPOINT:

  rate:
    <<: *core
    network_mode: host # The page listens on the host's loopback.

  prep: &prep
    <<: *stage
    image: connectomebench-prep
    build: { <<: *build, target: prep }
    environment:
      <<: [*settings, *hub]
      CAVE_TOKEN:
      CONNECTOMEBENCH_MIRROR:

  proofread: &proofread
    <<: *prep
    image: connectomebench-proofread
    build: { <<: *build, target: proofread }
    environment:
      <<: *settings
      CONNECTOMEBENCH_MIRROR:
      REVIEWER:

  review:
    <<: *proofread
    image: connectomebench-review
    build: { <<: *build, target: review }
    network_mode: host # Neuroglancer listens on the host's loopback.

  render:
    <<: *stage
    image: connectomebench-render
    build: { <<: *build, target: render }
    network_mode: none
    environment: *settings

  # Given only the keys of the solvers that are about to run.
  api:
    <<: *stage
    image: connectomebench-api
    build: { <<: *build, target: api }
    environment:
      <<: [*settings, *gpus]
      ANTHROPIC_BASE_URL:
      CONNECTOMEBENCH_VLLM_URL:
      OPENAI_BASE_URL:

  open: &torch
    <<: *stage
    image: connectomebench-torch
    build: { <<: *build, target: torch }
    volumes: *models
    environment:
      <<: [*settings, *hub]
      HF_HUB_CACHE: /models

  resnet: *torch

  vllm:
    <<: *confined
    image: ${VLLM_IMAGE:-vllm/vllm-openai:v0.35.0}
    pull_policy: missing
    network_mode: host # It listens on loopback.
    shm_size: 16gb
    volumes: *models
    environment:
      <<: *hub
      CUDA_VISIBLE_DEVICES:
      HF_HUB_CACHE: /models
      HOME: /tmp
      USER: vllm
      VLLM_NO_USAGE_STATS: "1"

  neurd-prep:
    <<: *prep
    image: connectomebench-neurd-prep
    build: { <<: *build, target: neurd-prep }

  # Only built here. The host runs it, once per segment, through the Docker SDK.
  neurd:
    <<: *confined
    image: connectomebench-neurd
    network_mode: none
    build:
      context: ${NEURD_CHECKOUT:-docker}
      dockerfile: ${NEURD_DOCKERFILE:-neurd.Dockerfile}
      target: ${NEURD_SOURCE:-pinned}
      network: ${BUILD_NETWORK:-default}
      args: { NEURD_BASE: "${NEURD_BASE:-celiib/neurd:v2}" }
