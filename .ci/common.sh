# Functions for .ci/run and its steps.
export INFLIGHT_TOOLS="${INFLIGHT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/inflight-tools}"

# Installs packages of conda-forge into a folder under $INFLIGHT_TOOLS, once: from_conda NAME PACKAGE...
from_conda() {
    local into=$INFLIGHT_TOOLS/$1
    [ -e "$into/installed" ] && return
    micromamba create -q -y -p "$into" -c conda-forge "${@:2}"
    touch "$into/installed"
}

# Installs the Debian packages that are missing.
install_packages() {
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        local as_root=
        [ "$(id -u)" = 0 ] || as_root=sudo
        $as_root apt-get update -qq
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
    fi
}

# Runs the ignored tests whose names contain a word, and fails if there is none.
run_ignored() {
    local log
    log=$(mktemp)
    cargo test --locked --tests -- --ignored "$1" 2>&1 | tee "$log"
    [ "${PIPESTATUS[0]}" = 0 ] || return 1
    grep -Eq '^test result: ok\. [1-9][0-9]* passed' "$log" || { echo "No test of $1 ran." >&2; return 1; }
}

# Installs packages of PyPI into a folder under $INFLIGHT_TOOLS, once: from_pypi NAME PACKAGE...
from_pypi() {
    local into=$INFLIGHT_TOOLS/$1
    [ -e "$into/installed" ] && return
    python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
    python3 -m pip install --quiet --upgrade --no-compile --target "$into" "${@:2}"
    touch "$into/installed"
}

# Installs nvcc, NVRTC, nvJitLink and CUDA's headers, and names their folder in $INFLIGHT_CUDA_13.
use_nvcc() {
    from_pypi nvcc-13.0.88 nvidia-{cuda-nvcc,cuda-crt,nvvm,cuda-nvrtc,nvjitlink}==13.0.88 \
        nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
    export INFLIGHT_CUDA_13="$INFLIGHT_TOOLS/nvcc-13.0.88/nvidia/cu13"
    # nvcc links with this name, which the package lacks.
    ln -sf libcudart.so.13 "$INFLIGHT_CUDA_13/lib/libcudart.so"
}
