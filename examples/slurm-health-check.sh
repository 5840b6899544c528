#!/bin/sh
# SPDX-License-Identifier: MIT
# Drains a Slurm node whose GPUs are missing, faulty, slow or hung. In slurm.conf:
#
#     HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#     HealthCheckInterval=3600
#     HealthCheckNodeState=IDLE,CYCLE
#
# The checks take most of each GPU's memory, so the node is reserved while they run. Where Slurm
# refuses that, because of a job or another reservation, the GPUs are only counted. A node that is
# out of service is left alone, with its reason. But one that is down and has not been responding is
# checked, because slurmd runs this as it starts, and Slurm may then return the node to service.
# What happened goes to the system log, under the tag gpuvec. The exit status is 1 after a fault,
# and 2 if the script could not do its work.
#
# slurmd passes only the node's name, so settings come from a file beside this one, with .conf in
# place of .sh. It may set these shell variables:
#
#     PATH           where scontrol and the three commands are
#     EXPECTED_GPUS  by default the GPUs in the node's Gres; with 0, nothing is checked
#     MIN_RATE       for --min-rate; by default 25%
#     TIMEOUT        whole seconds for all the checks; by default 40, as Slurm allows the script 60

PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
if [ -r "${0%.sh}.conf" ]; then
    # shellcheck source=/dev/null
    . "${0%.sh}.conf"
fi
export PATH
: "${MIN_RATE:=25%}" "${TIMEOUT:=40}"
node=${SLURMD_NODENAME:-$(hostname -s)}
reservation=gpuvec-$node

log() {
    logger -t gpuvec -- "$*"
}

give_up() {
    log "$*"
    exit 2
}

# A controller that does not answer must not use up the minute.
control() {
    timeout 4 scontrol "$@"
}

in_record() {
    printf '%s\n' "$record" | grep -Eq "^ *($1)"
}

# Exits with the given status if the node is out of service and will stay so. Otherwise it sets
# $record, and $returning for a node that is down but may come back once slurmd has started.
leave_unless_in_service() {
    record=$(control show node "$node" 2>&1) || give_up "cannot look up $node: $record"
    returning=''
    if in_record 'State=[^ ]*(DRAIN|FAIL)'; then
        exit "$1"
    elif in_record 'State=DOWN[^ ]*([*]|NOT_RESPONDING|REBOOT)|Reason=Not responding'; then
        returning=yes
    elif in_record 'Reason=|State=[^ ]*DOWN'; then
        exit "$1"
    fi
}

# From a line such as Gres=gpu:h100:4(S:0),gpu:a100:2(S:1),mps:600. The type of a MIG instance is
# like 1g.10gb. A process sees only some of those, so the answer for such a node is "any".
configured_gpus() {
    printf '%s\n' "$record" | sed -n 's/([^)]*)//g; s/^ *Gres=//p' | tr , '\n' | awk -F: '
        $1 == "gpu" { count += $NF ~ /^[0-9]+$/ ? $NF : 1; mig += /[0-9]g\.[0-9]+gb/ }
        END { print mig ? "any" : count + 0 }'
}

# The error of the first report with this status, after its GPU's lasting names.
fault_with_status() {
    grep -m 1 "\"status\":$1," "$reports" | sed -E '
        s/.*"index":([0-9]+),"uuid":"([^"]*)","pci":"([^"]*)".*"error":"/GPU \1 (\2 at \3): /
        s/.*"error":"//
        s/([^\\])".*/\1/'
}

drain() {
    fault=$(fault_with_status "$2")
    [ -n "$fault" ] || fault=$(tail -n 1 "$messages")
    log "$1: $fault"
    # An administrator may have taken the node out meanwhile.
    leave_unless_in_service 1
    earlier=$(printf '%s\n' "$record" | sed -n 's/^ *Reason=/; before that: /p')
    answer=$(control update NodeName="$node" State=DRAIN Reason="$1: $fault$earlier" 2>&1) ||
        log "cannot drain $node: $answer"
    exit 1
}

# A process that is stuck in the driver may outlive its command, and would keep a pipe open. So the
# command gets files, and none of this script's own descriptors.
examine() {
    [ "$gpus" = any ] || set -- "$@" --expect-gpus "$gpus"
    "$@" --json --device all --timeout "$seconds" </dev/null >"$reports" 2>"$messages"
    status=$?
    while IFS= read -r message; do
        log "$message"
    done <"$messages"
    case $status in
    1 | 4 | 6) drain "$1" "$status" ;;
    # These are no fault of a GPU's: 2 is a rate without a known peak, 5 a lack of memory, and 7 a
    # GPU in use. A fault of any other GPU would have outranked them.
    0 | 2 | 5 | 7) ;;
    *) give_up "$1 ended with status $status" ;;
    esac
}

clean_up() {
    [ -z "$reserved" ] || control delete ReservationName="$reservation" >/dev/null 2>&1
    rm -rf "$folder"
}

leave_unless_in_service 0
gpus=${EXPECTED_GPUS:-$(configured_gpus)}
[ "$gpus" != 0 ] || exit 0
case ${gpus#any}$TIMEOUT in
*[!0-9]*) give_up "EXPECTED_GPUS and TIMEOUT must be whole numbers" ;;
esac
# Bad usage has the status of an unknown peak, which is let pass below.
answer=$(gpu-grow --min-rate "$MIN_RATE" --timeout "$TIMEOUT" --version 2>&1) || give_up "$answer"

folder=$(mktemp -d) || give_up "cannot make a temporary folder"
reports=$folder/reports messages=$folder/messages reserved='' seconds=$TIMEOUT
trap clean_up EXIT
trap 'exit 2' HUP INT TERM

# Unlike a drained state, a reservation ends by itself if this script is killed.
if [ -n "$returning" ]; then
    : # No job runs on a node that is down.
elif answer=$(control create reservation ReservationName="$reservation" Nodes="$node" \
    Users=root StartTime=now Duration=2 2>&1); then
    reserved=yes
else
    log "only counting the GPUs, as $node cannot be reserved: $answer"
    examine gpu-grow --list
    exit 0
fi

end=$(($(date +%s) + TIMEOUT))
for command in gpu-grow gpu-managed-add gpu-shmem-add; do
    # With too little time, a sound GPU would look hung.
    [ $((3 * seconds)) -ge "$TIMEOUT" ] || give_up "no time is left for $command"
    examine "$command" --check --min-rate "$MIN_RATE"
    seconds=$((end - $(date +%s)))
done
