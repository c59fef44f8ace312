# shellcheck shell=bash disable=SC2154,SC2034
# No client, but the harness's own test: a suite that goes wrong in every way.

suite() {
    install_python "$name" "$clients/harness/requirements.txt"
    python=$toolkits/$name/bin/python
    test_timeout=5
    run_pytest --rootdir "$here" "$here/test_mishaps.py" "$@"
    run_test process::passes true
    run_test process::fails sh -c 'echo needs cuBLAS; exit 3'
}

check() {
    run_suite "$name"
    (report || echo "status $?") | diff "$here/report.txt" -
}
