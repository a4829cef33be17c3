# Shared by scripts/stage and scripts/neurd. Keeps to bash 3.2, which is what a Mac has.

fail() {
  echo "Error: $1" >&2
  exit "${2:-1}"
}

# Reads NAME=value lines as data. What the environment already has wins.
load_env_file() {
  local line name value
  [ -f .env ] || return 0
  while IFS= read -r line || [ -n "$line" ]; do
    line=${line#$'\xef\xbb\xbf'}
    [[ ${line%$'\r'} =~ ^[[:space:]]*(export[[:space:]]+)?([A-Za-z_][A-Za-z0-9_]*)[[:space:]]*=[[:space:]]*(.*)$ ]] || continue
    name=${BASH_REMATCH[2]} value=${BASH_REMATCH[3]}
    case $value in
      \"*\"*) value=${value#\"} value=${value%%\"*} ;;
      \'*\'*) value=${value#\'} value=${value%%\'*} ;;
      *) value=${value%%[[:space:]]#*} value=${value%"${value##*[![:space:]]}"} ;;
    esac
    # Money is spent only on the say of the command at hand.
    [ -n "${!name:-}" ] || [ "$name" = BUDGET_USD ] || export "$name=$value"
  done <.env
}

has_docker() {
  ! is_podman && docker version >/dev/null 2>&1 && docker compose version >/dev/null 2>&1
}

# Its `docker` command describes the engine otherwise, and its Compose lacks flags that the stages need.
is_podman() {
  case $(docker --version 2>&1) in *[Pp]odman*) ;; *) return 1 ;; esac
}

absolute() {
  local path=$1
  case $path in "~"/*) path=$HOME/${path#"~/"} ;; esac
  if [ -d "$(dirname -- "$path")" ] && [ ! -d "$path" ]; then
    echo "$(cd -P -- "$(dirname -- "$path")" && pwd)/$(basename -- "$path")"
  else
    mkdir -p -- "$path" && cd -P -- "$path" && pwd
  fi
}

load_env_file
