# shellcheck shell=bash disable=SC2154

check() {
    python_for_check
    launch "$python" "$here/check.py"
}

suite() {
    python_for_suite
    cd "$toolkits"/warp-suite/lib/python*/site-packages/warp/tests || return
    run_pytest -p cuda_tests test_{array,atomic,codegen,conditional,func,grad,struct}.py \
        geometry/test_{mesh,volume}.py tile/test_tile{,_reduce}.py "$@"
}
