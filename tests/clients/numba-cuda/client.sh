# shellcheck shell=bash disable=SC2154

check() {
    python_for_check
    launch "$python" "$here/check.py"
}

suite() {
    python_for_suite
    run_pytest -p preconditions -o consider_namespace_packages=true --pyargs numba.cuda.tests "$@"
}
