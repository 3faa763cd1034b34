#!/bin/sh
# Saves one numbered version after another, in each of the ways that a crash cannot spoil.
#
#   careful.sh save COUNT | careful.sh check
set -eu

content() { seq "$1" "$(($1 + 1500))"; }

save() {
  mkdir old
  for n in $(seq "$1"); do
    content "$n" >new
    sync new
    [ ! -e current ] || ln current "old/$((n - 1))"
    mv new current
    sync . old
    [ "$n" -le 3 ] || rm "old/$((n - 3))"
    echo "$n" | dd of=log oflag=append,dsync conv=notrunc status=none
    content "$n" >>notes # Never promised.
    case $n in
      *0) content "$n" >"tenth-$n" && sync ;;
      *5) content "$n" >"tenth-$n" && sync -f . ;;
    esac
    sync .
    echo "$n" >>"$CRASH_MARKS"
  done
}

check() {
  promised=$(tail -n 1 "$CRASH_MARKS")
  [ -n "$promised" ] || return 0
  n=$(head -n 1 current)
  [ "$n" -ge "$promised" ]
  content "$n" | cmp - current
  [ "$(head -n "$promised" log)" = "$(seq "$promised")" ]
  tenth=$((promised / 5 * 5))
  [ "$tenth" = 0 ] || content "$tenth" | cmp - "tenth-$tenth"
}

"$@"
