#!/usr/bin/env bash
# Turns a page of the manual into a compressed man page: man-page.sh PAGE.md NAME.SECTION.gz VERSION
set -euo pipefail
page=$1 output=$2 version=$3
IFS=. read -r name section _ <<<"${output##*/}"

# The sed sets code in bold, which a terminal can show, and keeps names and options in one piece.
awk -v name="$name" -f "$(dirname "$0")/man-page.awk" "$page" |
  lowdown -s -t man --out-no-smarty --nroff-nolinks --parse-no-metadata --parse-no-super \
    -M "title=${name^^}" -M "section=$section" -M "date=$(date -u -r "$page" +%F)" \
    -M "source=clogfs $version" -M "volume=clogfs manual" -M shiftheadinglevelby=-1 |
  sed -E 's/\\f(C|\(C[BIR]|\[C[BIR]*\])/\\fB/g; /^\./!s/-/\\-/g; /^\.TH /a .nh\n.ad l' |
  gzip -9n >"$output"
