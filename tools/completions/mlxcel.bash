# Completes mlxcel's programs from their own --help, so it never falls behind them.
# shellcheck shell=bash

_mlxcel() {
  local program=${COMP_WORDS[0]/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} help
  if [[ $word == -* ]]; then
    help=("$program")
    [[ ${COMP_WORDS[1]} == -* || $program != *-run ]] || help+=("${COMP_WORDS[1]}")
    mapfile -t COMPREPLY < <(compgen -W "$("${help[@]}" --help 2>/dev/null |
      grep -oE -- '--[a-z][a-z0-9-]*' | sort -u)" -- "$word")
  elif ((COMP_CWORD == 1)) && [[ $program == *-run ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$("$program" --help 2>/dev/null |
      sed -nE '/^(sub)?commands:/I,/^$/s/^  ([a-z]+) .*/\1/p')" -- "$word")
  fi
}

complete -o default -F _mlxcel mlxcel-run mlxcel-compile mlxcel-opt
