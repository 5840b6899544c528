#!/bin/sh
# Builds the fuzz targets in the current folder, and runs each one. `make fuzz` calls this.
# Usage: run.sh SRCDIR BUILDDIR SECONDS SEED COMPILER [FLAG...]
# The corpus of each target stays in TARGET.corpus, and an input that fails in TARGET-crash-*.
set -eu

srcdir=$1 builddir=$2 seconds=$3 seed=$4
shift 4
set -- "$@" -std=c11 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -include "$builddir/config.h" -I"$srcdir/lib" -I"$srcdir/lib/include" \
    -I"$srcdir/src" -DMAX_CELL=64

# Adds the next argument, with its backslash escapes, to the corpus of the first.
start_from() {
    mkdir -p "$1.corpus"
    printf '%b' "$2" >"$1.corpus/$(printf %s "$2" | cksum | tr ' ' -)"
}

start_from npy "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }\n"
start_from npy "{'shape': (3L, 1, 4), 'descr': \">c16\", 'fortran_order': True}"
start_from npy "\0000\0002\0000\0060\0000\0000\0000{'descr':'|b1','fortran_order':True,'shape':(),}1"
start_from text '??Title\r\nx,y\r\n"1.5",-2e3 # note\r\n,\r\nnan,inf'
start_from text '/?\0357\0273\0277a;b\n1.234,5;-0\n1 000;1,5D+03\n'
start_from text '?3-0 9223372036854775807\n-9223372036854775808\t1.000e+00\n'
start_from text '??Run 3\nx;y\n>250;\0342\0211\02441\n1;2.500\n'
start_from text '??#N/A\n1,5\n'
start_from text '\0377\0077"","x","y"\n"a ""b""\nc",NA,2.5-120\n#NV,1.#INF00,\n'
start_from text '\0107\0337name,x,y\n# note\nC#,1,2\n#7,,4\n'
start_from units '1.5 GiB'
start_from units '12.5%'
zeros='\0\0\0\0\0\0\0'
start_from protocol 'GVEC\01\0\01\0\01\0\0\0'
start_from protocol "GVEC\01\0\03\0\010$zeros\0100${zeros}GPU-12$zeros$zeros$zeros$zeros$zeros${zeros}tag"
start_from protocol "GVEC\01\0\04\0\0$zeros\0\0\0\01\0\0\0\0\0$zeros"

# Most of the time goes to compiling these, so the targets share them.
for source in "$srcdir"/src/base/printable.c "$srcdir"/src/base/run.c "$srcdir"/src/base/units.c \
    "$srcdir"/src/files/array/*.c "$srcdir"/src/files/formats/*.c \
    "$srcdir"/src/files/formats/*/*.c "$srcdir"/src/files/io/*.c "$srcdir"/tests/fuzz/reading.c \
    "$srcdir"/src/files/transfer/*.c "$srcdir"/lib/share/protocol.c; do
    "$@" -Qunused-arguments -c "$source" -o "$(echo "${source#"$srcdir"/}" | tr / -).o"
done

for target in npy protocol text units; do
    "$@" -o $target "$srcdir/tests/fuzz/$target.c" ./*.c.o -lm \
        -L"$builddir/lib/.libs" -Wl,-rpath,"$builddir/lib/.libs" -lgpuvec
    ./$target -seed="$seed" -max_total_time="$seconds" -timeout=20 -len_control=0 \
        -artifact_prefix=$target- $target.corpus 2>$target.log || {
        tail -n 60 $target.log
        exit 1
    }
    echo "$target: $(tail -n 1 $target.log)"
done
