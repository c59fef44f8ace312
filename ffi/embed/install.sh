#!/usr/bin/env bash
# Puts the static library, its header and its pkg-config file under a prefix.
set -euo pipefail
package=$(dirname "$0")

if [[ ${1-} == --no-std ]]; then
    without_system_libraries='s/ -lpthread.*//'
    shift
fi
if (($# != 2)); then
    echo "Usage: $0 [--no-std] PATH/TO/libcutover.a PREFIX" >&2
    exit 2
fi

install -D --mode 644 "$1" "$2/lib/libcutover.a"
install -D --mode 644 "$package/include/cutover.h" "$2/include/cutover.h"
mkdir -p "$2/lib/pkgconfig"
sed "${without_system_libraries-}" "$package/cutover.pc" >"$2/lib/pkgconfig/cutover.pc"
