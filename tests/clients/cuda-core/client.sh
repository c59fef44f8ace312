# shellcheck shell=bash disable=SC2154

check() {
    python_for_check
    launch "$python" "$here/check.py"
}
