# Sourced by the scripts beside it, from the root of the checkout.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
uv="$PWD/.venv/bin/uv"

step() { printf '\n==> %s (at %d s)\n' "$1" "$SECONDS"; }

from_conda_forge() {
  [ -d ".tools/$1/bin" ] || micromamba create -y -q -p "$PWD/.tools/$1" --override-channels -c conda-forge "${@:2}"
}
