#!/bin/sh
# Prints the Matrix Market file of the profiling page's worked example: 16,384 rows of 2 to 200 entries, mostly short.
# With the argument `sorted`, it prints the same rows from the shortest to the longest.
set -eu

order() { if [ "${1:-}" = sorted ]; then sort -n; else cat; fi; }

awk 'BEGIN { for (id = 0; id < 16384; id++) print int(200 / (1 + id * 7919 % 97)), id }' | order "$@" | awk '
    { length_of[NR] = $1; id[NR] = $2; entries += $1 }
    END {
        print "%%MatrixMarket matrix coordinate pattern general"
        print NR, NR, entries
        for (row = 1; row <= NR; row++) for (k = 0; k < length_of[row]; k++) print row, 1 + (id[row] + k) % NR
    }'
