#!/bin/sh
# Usage: compute-sanitizer.sh PROGRAM...
# Runs the Check cases tagged "kernels" under each of compute-sanitizer's tools, all at once.
set -eu

[ $# != 0 ] || { echo "usage: $0 PROGRAM..." >&2 && exit 2; }
export GPUVEC_REQUIRE_GPU=1 CK_FORK=no
tools='memcheck racecheck synccheck initcheck'
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
status=0

for program; do
    for tool in $tools; do
        # memcheck and initcheck take memory that is mapped under a running kernel for invalid.
        case $tool in
        racecheck | synccheck) export CK_INCLUDE_TAGS='kernels live' ;;
        *) export CK_INCLUDE_TAGS=kernels ;;
        esac
        # The library asks the driver questions that may fail; only the kernels are on trial.
        { "${COMPUTE_SANITIZER:-compute-sanitizer}" --tool "$tool" --error-exitcode 1 \
            --report-api-errors no "$program" >"$logs/$tool" 2>&1 || touch "$logs/failed"; } &
    done
    wait
    for tool in $tools; do
        echo "== $tool: $program"
        cat "$logs/$tool"
    done
done
[ ! -e "$logs/failed" ] || status=1
exit $status
