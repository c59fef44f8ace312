# shellcheck shell=bash disable=SC2154
# What a client.sh is written with, besides the installers of tests/toolkits.sh.
#
# `check` and `suite` start in $work, a folder of the client's own that is kept between runs.
# $here is the folder of the client.sh.
#
# $results has lines of outcome (passed, failed or skipped), test and message, parted by tabs. It is
# only appended to, so it survives a crash, and a test's last line is the one that counts.

test_timeout=${CUTOVER_TEST_TIMEOUT:-300}

# launch COMMAND...
launch() {
    "$CUTOVER" run -- "$@"
}

# Installs $here/requirements.txt, and sets $python.
python_for_check() {
    install_python "$name" "$here/requirements.txt"
    python=$toolkits/$name/bin/python
}

# The same, in an environment that also has pytest and $here/suite-requirements.txt.
python_for_suite() {
    install_python "$name-suite" "$here"/*requirements.txt "$clients/harness/requirements.txt"
    python=$toolkits/$name-suite/bin/python
}

# run_pytest ARG...: runs pytest or unittest tests, and starts again after each that ends the
# process. `-p MODULE` finds plugins in $here.
run_pytest() {
    local before
    while before=$(wc --lines <"$results"); do
        PYTHONPATH=$clients/harness:$here launch "$python" -m pytest \
            -p keep_results --results="$results" -p no:cacheprovider --continue-on-collection-errors \
            -o faulthandler_timeout="$test_timeout" -o faulthandler_exit_on_timeout=true \
            --verbose --tb=short --no-summary "$@" >>"$log" 2>&1 </dev/null && return
        (($(wc --lines <"$results") > before)) || fail "pytest ran no test: see $log"
    done
}

# run_test TEST COMMAND...: runs a test that is a process of its own, unless it has a result.
run_test() {
    local test=$1 output status=0
    shift
    has_result "$test" && return
    output=$(timeout --kill-after 10 "$test_timeout" "$CUTOVER" run -- "$@" 2>&1 </dev/null) || status=$?
    printf '== %s\n%s\n' "$test" "$output" >>"$log"
    if ((status == 0)); then
        record passed "$test"
    else
        record failed "$test" "status $status: $output"
    fi
}

# record OUTCOME TEST [MESSAGE]
record() {
    printf '%s\t%s\t%s\n' "$1" "$2" "$(tr --squeeze-repeats '[:space:]' ' ' <<<"${3:-}")" >>"$results"
}

has_result() {
    grep --quiet --fixed-strings $'\t'"$1"$'\t' "$results"
}

forget_failures() {
    tac "$results" | awk -F '\t' '!seen[$2]++ && $1 != "failed"' | tac >"$results.new"
    mv "$results.new" "$results"
}
