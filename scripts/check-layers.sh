#!/usr/bin/env bash
# Fails if a file includes a header from a layer above its own. See docs/internals/architecture.md.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

layers=(
  iosched
  clogengine/{base,pg,pg/wal,pg/heap,host,state,rules,live} clogengine rig
  clogengine/audit/{cluster,evidence,judge,trial,repair,revival,report}
  fusefs/{mounts,ipc,report,client,fs,daemon,watch}
  cli crash/{trace,states,stage,postgres,record,search,report} crash lab
)

git grep -n '^#include "' -- cli clogengine crash fusefs iosched lab rig |
  awk -F '[:"]' -v layers="${layers[*]}" '
    BEGIN { for (i = split(layers, names, " "); i > 0; --i) rank[names[i]] = i }
    function rank_of(path) {
      sub("/[^/]*$", "", path)
      if (path ~ "^(cli|lab)/") sub("/.*", "", path)
      sub("/live/.*", "/live", path)
      return rank[path]
    }
    !rank_of($1) || !rank_of($4) || rank_of($4) > rank_of($1) {
      print $1 ":" $2 ": error: \"" $4 "\" is not in this layer or a lower one"
      failed = 1
    }
    END { exit failed }'
