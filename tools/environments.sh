# shellcheck shell=bash
# Sourced by ./run and the checks. Each environment is made in .envs/NAME from its .yml file.

need_environment() {
  local top name spec prefix conda
  top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  for name in "$@"; do
    spec=$top/tools/environments/$name.yml
    [[ $name == build ]] && spec=$top/environment.yml
    prefix=$top/.envs/$name
    cmp -s "$spec" "$prefix/.made-from" && continue

    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
      echo "./run needs micromamba, mamba or conda on PATH; get one at https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
      exit 2
    fi
    echo "Installing ${spec#"$top"/} into .envs/$name" >&2
    local verb=(env create --yes)
    if [[ -f $prefix/.made-from ]]; then
      verb=(env update)
      [[ ${conda##*/} == conda ]] || verb=(install --yes)
    else
      rm -rf "$prefix" # left by an installation that was cut short
    fi
    CONDA_REGISTER_ENVS=false MAMBA_REGISTER_ENVS=false \
      "$conda" "${verb[@]}" --quiet --prefix "$prefix" --file "$spec" >&2
    cp "$spec" "$prefix/.made-from"
  done
}
