# shellcheck shell=bash
# What the check_*.sh scripts share. Source it from the top of the tree, under `set -e`.

unset OPRUN_PLUGIN_PATH
# shellcheck disable=SC2034 # for the scripts that source this
top=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Runs check_NAME for each NAME, all at once and each in an empty folder. Shows the output of those
# that fail.
run_checks() {
    local name failed=()
    local -A jobs
    for name in "$@"; do
        mkdir "$scratch/$name"
        (
            set -E
            trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
            cd "$scratch/$name" || exit
            "check_$name"
        ) >"$scratch/$name.log" 2>&1 &
        jobs[$name]=$!
    done
    for name in "$@"; do
        if ! wait "${jobs[$name]}"; then
            tail -n 60 "$scratch/$name.log" >&2
            failed+=("$name")
        fi
    done
    [ ${#failed[@]} = 0 ] || fail "these checks failed: ${failed[*]}"
}

# last_metric RUN NAME
last_metric() {
    tail -n 1 "$1/metrics.jsonl" | grep -oP "\"$2\": ?\K[^,}]+"
}

# expect_metric RUN NAME LOW HIGH
expect_metric() {
    local value
    value=$(last_metric "$1" "$2")
    awk "BEGIN { exit !($value >= $3 && $value <= $4) }" || fail "$2 is $value, not from $3 to $4"
}

# expect_refusal TEXT COMMAND...
expect_refusal() {
    local message status=0
    message=$("${@:2}" 2>&1) || status=$?
    [[ $status = 2 && $message == *"$1"* ]] || fail "'${*:2}' gave status $status: $message"
}
