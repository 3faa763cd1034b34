# Bash completion for clogfs, clogfs-crash and clogfs-lab. All that it offers comes from their --help.
# shellcheck shell=bash disable=SC2034,SC2154  # _init_completion sets the first five locals.

_clogfs() {
  local cur prev words cword split i
  _init_completion -s || return

  if ((cword == 1)); then
    local offers
    offers=$("$1" --help 2>/dev/null |
      sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+) .*/\1/p; s/^  (-.,)?(--[a-z-]+).*/\2/p')
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$cur")
    return
  fi
  for ((i = 2; i < COMP_CWORD; ++i)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    _command_offset $((i + 1))
    return
  done

  # An option's line begins like "  -D,--pgdata DIR" or "  --mode MODE:{auto,strict}".
  local help value
  help=$("$1" "${words[1]}" --help 2>/dev/null | sed '/^Examples:/,$d')
  value=$(awk -v option=",$prev," '/^  -/ && index("," $1 ",", option) && /^  [^ ]+ [^ ]/ {print $2}' \
    <<<"$help")
  case $value in
    '')
      mapfile -t COMPREPLY < <(
        compgen -W "$(sed -nE 's/^  (-.,)?(--[a-z-]+).*/\2/p' <<<"$help")" -- "$cur"
      )
      ;;
    *'{'*'}'*)
      value=${value#*\{}
      value=${value%\}*}
      mapfile -t COMPREPLY < <(compgen -W "${value//,/ }" -- "$cur")
      ;;
    DIR*) _filedir -d ;;
    FILE*) _filedir ;;
  esac
}

complete -F _clogfs clogfs clogfs-crash clogfs-lab
