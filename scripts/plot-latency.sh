#!/usr/bin/env bash
# Draws the file from `clogfs-lab bench --only commit-ts --timeline FILE` as a PNG. Needs gnuplot.
#
#   scripts/plot-latency.sh FILE > latency.png
set -euo pipefail

gnuplot 3<"${1:?name the timeline file}" <<'EOF'
timeline = "/proc/self/fd/3"
latency(contender) = strcol(1) eq contender ? column(3) : NaN
set datafile separator "\t"
stats timeline using (strcol(1) eq "fsync=off" ? NaN : $3) nooutput

set terminal pngcairo size 960,360 font "sans,11"
set multiplot layout 1,2 title "The slowest transaction in each 10 ms"
set xlabel "seconds"
set ylabel "latency, ms"
set xrange [0:3]
set yrange [0:STATS_max * 1.05]
set grid ytics
unset key
set title "native"
plot timeline using 2:(latency("native")) with impulses linecolor "#c0392b"
set title "clogfs"
plot timeline using 2:(latency("clogfs")) with impulses linecolor "#1f6fb2"
unset multiplot
EOF
