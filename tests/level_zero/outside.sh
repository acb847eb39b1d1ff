#!/usr/bin/env bash
# Checks Level Zero against software that Inflight did not write. No GPU is needed.
#
#   tests/level_zero/outside.sh [intel-driver] [intel-cpu] [speed]
#
# The default is the first two.
set -euo pipefail
cd "$(dirname "$0")/../.."
. tests/level_zero/tools.sh
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

fail() {
    echo "$*" >&2
    exit 1
}

# Runs a program on Intel's GPU driver, which checks arguments and compiles kernels without
# hardware, and executes nothing.
on_intels_driver() (
    local libraries=$INFLIGHT_TOOLS/intel-gpu/root/usr/lib/x86_64-linux-gnu
    from_sid intel-gpu libze-intel-gpu1 libze1 libigc2 libigdfcl2
    cd "$scratch"
    env -u ZE_ENABLE_ALT_DRIVERS LD_LIBRARY_PATH="$libraries" NEOReadDebugKeys=1 UseAubStream=0 \
        SetCommandStreamReceiver=1 ProductFamilyOverride=tgllp HardwareInfoOverride=1x6x16 \
        "$libraries/ld-linux-x86-64.so.2" "$@"
)

# What the backend adds to that driver's own work on the host.
speed() {
    on_intels_driver "$(executable level_zero bench --bench)"
}

intel-driver() {
    local tests
    tests=$(backend_tests)
    ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1 ZEL_ENABLE_LOADER_LOGGING=1 \
        ZEL_LOADER_LOGGING_LEVEL=trace ZEL_LOADER_LOGGING_ENABLE_SUCCESS_PRINT=1 ZEL_LOADER_LOG_DIR="$scratch" \
        on_intels_driver "$tests" --ignored intels_driver | tee "$scratch/said"
    grep -q 'ok. 1 passed' "$scratch/said" || fail "The test did not run."
    # The loader's log shows which of the backend's calls were made.
    grep -ohE '\bze[A-Z][A-Za-z]+[(;]' real-backends/src/level_zero/*.rs | tr -d '(;' | sort -u >"$scratch/used"
    sed -nE 's/.*ZE_RESULT_(SUCCESS|NOT_READY)\) in (\w+).*/\2/p' "$scratch"/*.log | sort -u >"$scratch/accepted"
    echo "Accepted: $(comm -12 "$scratch/used" "$scratch/accepted" | wc -l) of $(wc -l <"$scratch/used") functions."
    # The backend keeps host functions for drivers that claim API 1.17.
    ! comm -23 "$scratch/used" "$scratch/accepted" | grep -vx zeCommandListAppendHostFunction ||
        fail "Those functions were not reached."
}

# The backend's SPIR-V computes what the model does.
intel-cpu() {
    from_conda intel-cpu intel-opencl-rt=2026.2.0
    OCL_ICD_VENDORS=$(echo "$INFLIGHT_TOOLS"/intel-cpu/etc/OpenCL/vendors/intel*.icd) \
        "$(backend_tests)" --ignored intel_cpu::the_spir_v | tee "$scratch/said"
    grep -q 'ok. 1 passed' "$scratch/said" || fail "The test did not run."
}

[ $# != 0 ] || set -- intel-driver intel-cpu
for check; do
    case $check in
    intel-driver | intel-cpu | speed) "$check" ;;
    *) fail "There is no check $check." ;;
    esac
done
echo "Passed: $*"
