# Builds and runs the services of compose.yaml. Sourced by scripts/stage, which sets `goal`, `study` and `out`.

prepare_engine() {
  local name
  compose=(docker compose --env-file /dev/null --file compose.yaml)
  case $(docker info --format '{{.SecurityOptions}}') in *rootless*) STAGE_USER=0:0 ;; *) STAGE_USER=$(id -u):$(id -g) ;; esac
  if [ "${NETWORK:-}" = host ] || ! docker network inspect bridge >/dev/null 2>&1; then
    export BUILD_NETWORK=host STAGE_NETWORK=host
  fi
  CONNECTOMEBENCH_SET=" "
  for name in $(compgen -e); do
    [ -z "${!name}" ] || CONNECTOMEBENCH_SET+="$name "
  done
  CONNECTOMEBENCH_COMMIT=$(git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null || true)
  SOURCES=$(find pyproject.toml compose.yaml docker src baselines -type f ! -name '*.pyc' | sort | tr '\n' '\0' | xargs -0 cksum | cksum)
  SOURCES+=" ${BASE_IMAGE:-}"
  MODELS=${HF_HUB_CACHE:-${HF_HOME:-$HOME/.cache/huggingface}/hub}
  export STAGE_USER CONNECTOMEBENCH_SET CONNECTOMEBENCH_COMMIT SOURCES MODELS
  export NEURD_DOCKERFILE=$PWD/docker/neurd.Dockerfile
  container=connectomebench-$$
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  trap remove_containers EXIT
}

# gpu_facts FIELD prints a line for each card, and nothing if nvidia-smi fails.
gpu_facts() {
  local said
  ! said=$(nvidia-smi "--query-gpu=$1" --format=csv,noheader,nounits 2>/dev/null) || echo "$said"
}

# Docker may get GPUs from a runtime, a hook or CDI, and lists only the first, so this tries it.
attach_gpus() {
  local said
  [ -n "$(gpu_facts memory.total)" ] || return 0
  build core
  if ! said=$(docker run --rm --gpus all --network none --entrypoint true connectomebench-core 2>&1); then
    echo "Docker cannot attach the GPUs (${said%%$'\n'*}). Install the NVIDIA Container Toolkit, or use RUNNER=local." >&2
    return
  fi
  compose+=(--file docker/gpu.yaml)
  # For the containers that plan, and have no GPU themselves.
  CONNECTOMEBENCH_GPUS_MIB=$(gpu_facts memory.total)
  CONNECTOMEBENCH_GPUS_CAPABILITY=$(gpu_facts compute_cap)
  CONNECTOMEBENCH_GPUS_UUID=$(gpu_facts uuid)
  CONNECTOMEBENCH_DRIVER=$(gpu_facts driver_version | sed -n 1p)
  export CONNECTOMEBENCH_GPUS_MIB CONNECTOMEBENCH_GPUS_CAPABILITY CONNECTOMEBENCH_GPUS_UUID CONNECTOMEBENCH_DRIVER
}

remove_containers() {
  local ids try
  trap '' INT TERM
  # `docker rm` returns at once if the engine has begun to remove the container itself, so look again.
  for try in {1..60}; do
    ids=$(docker ps --all --quiet --filter "name=^/?$container-")
    [ -n "$ids" ] || return 0
    [ "$try" = 1 ] || sleep 0.5
    # Stopping first lets a stage keep its replies and write its telemetry.
    { docker stop --time 60 $ids; docker rm --force $ids; } >/dev/null 2>&1 || true
  done
}

build() {
  local image=$1
  [ "$1" != neurd ] || { quietly "${compose[@]}" build neurd || fail "the NEURD image did not build"; return; }
  case $1 in open | resnet) image=torch ;; rate) image=core ;; esac
  [ "$(docker image inspect --format '{{.Config.Labels.sources}}' "connectomebench-$image" 2>/dev/null)" != "$SOURCES" ] || return 0
  echo "Building the image connectomebench-$image" >&2
  quietly "${compose[@]}" build "$1" || fail "the image connectomebench-$image did not build; if it reached no server, try NETWORK=host"
}

quietly() {
  local log status=0
  log=$(mktemp)
  "$@" >"$log" 2>&1 || { status=$?; tail -n 40 "$log" >&2; }
  rm "$log"
  return $status
}

# Everything is mounted at its own path, so that messages name files as the user knows them.
mount() {
  case $1 in *:*) fail "$1: Docker cannot mount a path with a colon; move it, or use RUNNER=local" 2 ;; esac
  [ ! -e "$1" ] || [[ " ${extra[*]} " = *" $1:$1:"* ]] || extra+=(--volume "$1:$1:$2")
}

mount_study() {
  local folder path listed= before
  for folder in work results telemetry; do
    mkdir -p "$out/$folder"
    mount "$out/$folder" rw
  done
  [ -f "$study" ] || return 0
  mount "$study" ro
  [[ $study != *.json.gz ]] || return 0
  # A table can name further files only once it has been mounted itself.
  while before=$listed; listed=$(in_container core mounts "$study" --out "$out" --goal "$goal") || exit; [ "$listed" != "$before" ]; do
    while IFS= read -r path; do mount "$path" ro; done <<<"$listed"
    grep -qiE '\.(csv|tsv|txt)$' <<<"$listed" || break
  done
}

mount_sources() {
  case ${CONNECTOMEBENCH_MIRROR:-} in "~"/*) CONNECTOMEBENCH_MIRROR=$HOME/${CONNECTOMEBENCH_MIRROR#"~/"} ;; esac
  if [ -n "${CONNECTOMEBENCH_MIRROR:-}" ] && [ -d "$CONNECTOMEBENCH_MIRROR" ]; then
    CONNECTOMEBENCH_MIRROR=$(absolute "$CONNECTOMEBENCH_MIRROR")
    mount "$CONNECTOMEBENCH_MIRROR" ro
  fi
  [ -n "${CAVE_TOKEN:-}" ] || mount "$HOME/.cloudvolume/secrets" ro
}

in_container() {
  local service=$1 status=0
  shift
  build "$service"
  # In the background, so that a signal reaches the trap at once.
  "${compose[@]}" run --rm --no-TTY --name "$container-$service" --workdir "$PWD" "${extra[@]}" "$service" "$@" </dev/null &
  wait $! || status=$?
  [ $status != 137 ] || echo "Error: the $service container was killed, most likely for lack of memory; give Docker more" >&2
  return $status
}

reach_loopback() {
  if [ "$(uname)" = Darwin ]; then
    extra+=(--env CONNECTOMEBENCH_LOOPBACK=host.docker.internal)
  else
    export STAGE_NETWORK=host
  fi
}

# Starts vLLM and waits until it answers. Fails if it ends first.
start_vllm() {
  local name=$container-vllm
  export VLLM_IMAGE=$1 CONNECTOMEBENCH_VLLM_URL=http://127.0.0.1:${VLLM_PORT:-8123}/v1
  shift
  mkdir -p "$MODELS"
  echo "Starting vLLM ($VLLM_IMAGE). Loading a large model takes many minutes."
  "${compose[@]}" run --detach --name "$name" vllm --host=127.0.0.1 "--port=${VLLM_PORT:-8123}" "$@" >/dev/null || return
  until docker exec "$name" python3 -c "import urllib.request as r; r.urlopen('${CONNECTOMEBENCH_VLLM_URL%/v1}/health')" 2>/dev/null; do
    [ "$(docker inspect --format '{{.State.Running}}' "$name")" = true ] || { docker logs --tail 30 "$name" >&2; return 1; }
    sleep 2
  done
}
