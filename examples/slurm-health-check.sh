#!/bin/sh
# SPDX-License-Identifier: MIT
# Drains a node whose GPUs are missing, wrong or slow. In slurm.conf:
#
#     HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#     HealthCheckInterval=3600
#     HealthCheckNodeState=IDLE
#
# Slurm kills the program after 60 s, so each of the three checks gets 15.

gpus=${EXPECTED_GPUS:-8}
node=${SLURMD_NODENAME:-$(hostname -s)}

for command in gpu-grow gpu-managed-add gpu-shmem-add; do
    errors=$("$command" --check --quiet --device all --expect-gpus "$gpus" --min-rate 25% \
        --timeout 15 2>&1)
    case $? in
    0) ;;
    7) exit 0 ;; # A job arrived meanwhile. The next interval will try again.
    *)
        reason=$(printf '%s\n' "$errors" | grep -v -e --force | head -n 1)
        scontrol update NodeName="$node" State=DRAIN Reason="$reason"
        exit 1
        ;;
    esac
done
